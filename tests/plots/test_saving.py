import pytest
from matplotlib import pyplot
from PIL import Image

from pmshrink import save_plot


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
