import json
import os
import re
import stat
import zlib

import h5py
import numpy as np
import pytest

import pmshrink as pms
from pmshrink.storage.container import Writer
from tests.fakes import fake_fit, simulated_table

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.nc"
    pms.save(fake_fit(pms.Model.from_formula("y ~ a + log(b)", simulated_table("gaussian"))), path)
    return path.read_bytes()


@pytest.fixture
def path(tmp_path, contents):
    (tmp_path / "fit.nc").write_bytes(contents)
    return tmp_path / "fit.nc"


def rewrite_manifest(path, old, new):
    """Edit it with care, so that the checksum is not what refuses the file."""
    with h5py.File(path, "r+") as file:
        text = file["pmshrink/manifest"][...].tobytes()
        assert old.encode() in text
        text = text.replace(old.encode(), new.encode())
        del file["pmshrink/manifest"]
        file["pmshrink/manifest"] = np.frombuffer(text, "S1")
        file["pmshrink/manifest"].attrs["crc32"] = zlib.crc32(text)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9999])
def test_a_truncated_file_is_refused(path, contents, share):
    path.write_bytes(contents[: int(share * len(contents))])
    with pytest.raises(ValueError, match=r"fit\.nc' can't be loaded\. It is truncated"):
        pms.load(path)


def test_foreign_files_are_refused(path, submodel):
    path.write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="not a NetCDF file"):
        pms.load(path)
    submodel.idata.to_netcdf(path)
    with pytest.raises(ValueError, match=r"not written by pmshrink\.save"):
        pms.load(path)


@pytest.mark.parametrize(("version", "message"), [(99, "version 99.*upgrade"), ("one", "'one'")])
def test_an_unknown_format_is_refused(path, version, message):
    with h5py.File(path, "r+") as file:
        file.attrs["pmshrink_format"] = version
    with pytest.raises(ValueError, match=message):
        pms.load(path)


def test_changed_bytes_are_noticed(path, contents):
    slope = pms.load(path).draws["a"].iloc[3].tobytes()
    for old, new in [(slope, bytes(8)), (b"log(v0)", b"exp(v0)")]:
        path.write_bytes(contents.replace(old, new))
        with pytest.raises(ValueError, match="checksum"):
            pms.load(path)


@pytest.mark.parametrize("source", ["open({marker!r}, 'w')", "v0.tofile({marker!r})", "erf(v0)"])
def test_a_formula_outside_the_known_transforms_is_refused_and_not_run(path, source):
    marker = path.with_name("marker")
    rewrite_manifest(path, '"log(v0)"', json.dumps(source.format(marker=str(marker))))
    with pytest.raises(ValueError, match="known transforms"):
        pms.load(path)
    assert not marker.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"kind":"Fit"', '"kind":"Model"', "Its kind must be one of"),
        ('"nuts"', '"json"', "Its method must be one of"),
        ('"RegularizedHorseshoe"', '"Prior"', "Its prior must be one of"),
        ('"gaussian"', '"tweedie"', "family must be one of"),
        ('"settings"', '"other"', "damaged or was altered.*settings"),
        ('"shape":[2,250,2]', '"shape":[2,500,1]', "draws of coefficients have the shape"),
    ],
)
def test_an_altered_manifest_is_refused(path, old, new, message):
    rewrite_manifest(path, old, new)
    with pytest.raises(ValueError, match=message):
        pms.load(path)


@pytest.mark.parametrize("how", ["link", "storage"])
def test_loading_reads_no_other_file(path, contents, how):
    other, name = path.with_name("other"), "posterior/coefficients"
    with h5py.File(path, "r+") as file:
        values = file.pop(name)[...]
        if how == "link":
            other.write_bytes(contents)
            file[name] = h5py.ExternalLink(other, name)
        else:
            file.create_dataset(name, data=values, external=other)
    with pytest.raises(ValueError, match="posterior/coefficients is not"):
        pms.load(path)


@pytest.mark.parametrize("failure", [OSError("No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_no_litter(
    path, contents, submodel, monkeypatch, failure
):
    def write_half(self, stream, manifest):
        stream.write(b"half")
        raise failure

    monkeypatch.setattr(Writer, "write", write_half)
    with pytest.raises(type(failure)):
        pms.save(submodel, path)
    assert path.read_bytes() == contents
    assert list(path.parent.iterdir()) == [path]


def test_an_unstorable_formula_is_refused_before_the_file_is_touched(path, contents):
    def halved(x):
        return x / 2

    fit = fake_fit(pms.Model.from_formula("y ~ a + halved(b)", simulated_table("gaussian")))
    with pytest.raises(ValueError, match=r"halved\(b\) can't be saved"):
        pms.save(fit, path)
    assert path.read_bytes() == contents
    pms.save(pms.project(fit, ["a"], n_jobs=1), path)
    assert pms.load(path).terms == ["a"]


@posix
def test_permissions_follow_the_umask_or_the_old_file_and_a_link_stays_one(path, submodel):
    before = os.umask(0o027)
    try:
        pms.save(submodel, path.with_name("new.nc"))
    finally:
        os.umask(before)
    assert stat.S_IMODE(path.with_name("new.nc").stat().st_mode) == 0o640
    path.chmod(0o600)
    link = path.with_name("link.nc")
    link.symlink_to(path)
    pms.save(submodel, str(link))
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert pms.load(path).terms == submodel.terms


@posix
def test_only_a_regular_file_is_replaced(tmp_path, submodel):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        pms.save(submodel, tmp_path / "pipe")
    with pytest.raises(IsADirectoryError):
        pms.save(submodel, tmp_path)


def test_bad_arguments_are_named(tmp_path, submodel):
    absent = tmp_path / "absent" / "result.nc"
    for attempt in (pms.load, lambda path: pms.save(submodel, path)):
        with pytest.raises(FileNotFoundError, match=re.escape("result.nc")):
            attempt(absent)
        with pytest.raises(TypeError, match="path must be"):
            attempt(3)
    with pytest.raises(TypeError, match="as its result, not str"):
        pms.save("result.nc", submodel)
