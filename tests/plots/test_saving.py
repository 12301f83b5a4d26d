import pytest
from matplotlib import pyplot
from PIL import Image

from pmshrink import save_plot
from tests.subprocesses import run_python


def test_the_suffix_gives_the_format_and_the_figure_is_closed(tmp_path):
    for name, start in [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF"), ("a.tif", b"II*")]:
        save_plot(pyplot.subplots(1, 2, figsize=(2, 1))[1], tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert not pyplot.get_fignums()
    with Image.open(tmp_path / "a.tif") as image:
        assert image.size == (600, 300) and image.info["compression"] == "tiff_lzw"


def test_mistakes_are_named_and_leave_no_file(tmp_path):
    ax = pyplot.subplots()[1]
    with pytest.raises(TypeError, match="what a plot_ function returned, not str"):
        save_plot("a.png", ax)
    with pytest.raises(ValueError, match=r"must end in one of \.png"):
        save_plot(ax, tmp_path / "a.docx")
    with pytest.raises(ValueError, match="Lower dpi"):
        save_plot(ax, tmp_path / "a.png", dpi=30_000)
    with pytest.raises(ValueError, match="in 2 figures"):
        save_plot([ax, pyplot.subplots()[1]], tmp_path / "a.png")
    assert not list(tmp_path.iterdir())


def test_a_write_that_is_cut_short_raises_and_keeps_the_old_file(tmp_path):
    """Pillow, given a file's descriptor, writes a JPEG itself and overlooks a short write."""
    program = """
import errno, resource, sys
from pathlib import Path
from matplotlib.figure import Figure
from pmshrink import save_plot
from pmshrink.plots.saving import _FORMATS

figure, usual = Figure((2, 1)), resource.getrlimit(resource.RLIMIT_FSIZE)
figure.subplots().set_axis_off()
for suffix in _FORMATS:
    save_plot(figure, path := Path(sys.argv[1]) / f"plot.{suffix}")
    size = path.stat().st_size
    path.write_bytes(b"old")
    for limit in (size // 2, size - 30):  # a date or an id can change the size a little
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
        try:
            save_plot(figure, path)
        except OSError as error:
            if (error.errno, error.filename) != (errno.EFBIG, str(path)):
                print(suffix, error)
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
        if path.read_bytes() != b"old" or list(path.parent.iterdir()) != [path]:
            print(suffix, "was replaced")
    path.unlink()
"""
    assert run_python(program, tmp_path) == ""
