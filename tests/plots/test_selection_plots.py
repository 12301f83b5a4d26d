import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose

from pmshrink import plot_path, plot_performance, plot_stability
from tests.plots.drawn import any_overlap, boxes, legend_texts, marked, row_names, segments
from tests.plots.results import LONG, named_fit, numbered, selection_of, small_fit


def test_path_shows_kl_signs_and_the_mark():
    selection = selection_of(small_fit())
    ax, kl = plot_path(selection), selection.table.kl
    assert_allclose(ax.lines[0].get_ydata(), kl)
    assert [text.get_text() for text in ax.texts] == selection.ranking == ["a", "b", "group", "c"]
    for marker, size in (("^", 1), ("v", 2), ("s", 3)):
        assert_allclose(marked(ax, marker)[0], [size, kl[size]])
    assert kl[1] > 0.2 * kl[0] > kl[2]
    assert_allclose(ax.lines[-1].get_xydata()[1], [2, 0.2 * kl[0]])
    assert "80% explained at size 2" in legend_texts(ax)


@pytest.mark.parametrize(
    ("names", "size", "inches"),
    [
        (numbered(101), 100, None),
        (tuple(LONG), 7, None),
        (tuple(LONG), 7, (4, 3)),
        (("a",), 1, None),
    ],
)
def test_path_labels_clear_each_other_the_curve_and_the_legend(names, size, inches):
    selection = selection_of(named_fit(names), size, None)
    ax = plot_path(selection, inches and pyplot.subplots(figsize=inches)[1])
    assert len(ax.texts) >= min(size, 5)
    for growth in (1, 1.4):
        ax.figure.set_size_inches(growth * ax.figure.get_size_inches())
        ax.figure.draw_without_rendering()
        found = boxes(ax.texts)
        curve = ax.transData.transform_path(ax.lines[0].get_path())
        assert not any_overlap([*found, ax.get_legend().get_window_extent()])
        assert not any(curve.intersects_bbox(box, filled=False) for box in found)
        assert all(ax.bbox.contains(*box.max) for box in found)


def test_performance_shows_differences_errors_and_the_suggestion():
    selection = selection_of(small_fit("poisson"))
    ax, table, size = plot_performance(selection), selection.table, selection.suggest_size()
    assert_allclose(ax.lines[0].get_ydata(), table.elpd_diff)
    ends = [table.elpd_diff - table.elpd_diff_se, table.elpd_diff + table.elpd_diff_se]
    assert_allclose(segments(ax)[:, :, 1].T, ends)
    assert_allclose(ax.lines[-1].get_xydata(), [[size, table.elpd_diff[size]]])
    assert ax.get_xticklabels()[1].get_text() == f"{selection.ranking[0]} (1)"


def test_stability_shows_the_ranking_and_then_its_rivals():
    selection = selection_of(named_fit(numbered(14)), 9)
    ax = plot_stability(selection, max_size=7)
    names, shares = row_names(ax), selection.frequencies.loc[:7]
    assert names[:7] == selection.ranking[:7] and len(names) > 7
    assert set(names) == set(shares.columns[shares.any()])
    assert_allclose(ax.collections[0].get_array(), shares[names].T)
    assert len(ax.texts) == np.count_nonzero(shares)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [0, 1])
def test_the_shortest_paths(size):
    selection = selection_of(small_fit(), size)
    assert legend_texts(plot_path(selection))[-1] == "80% explained: not reached"
    assert legend_texts(plot_performance(selection)) == ["Reference", "Submodel, ± 1 SE"]
    assert row_names(plot_stability(selection)) == selection.ranking


@pytest.mark.parametrize("plot", [plot_performance, plot_stability])
def test_validation_is_needed(plot):
    with pytest.raises(ValueError, match=f"{plot.__name__} needs a validated selection"):
        plot(selection_of(small_fit(), 1, None))


def test_path_shades_the_share_of_the_gain_that_is_kept_on_new_rows():
    selection = selection_of(small_fit())
    ax = plot_path(selection)
    ax.figure.draw_without_rendering()
    (area,), (shares,) = ax.collections, ax.child_axes
    edge = area.get_paths()[0].vertices
    top = [max(edge[edge[:, 0] == size], key=lambda point: point[1]) for size in range(4)]
    read_off = shares.transData.inverted().transform(ax.transData.transform(top))[:, 1]
    assert_allclose(read_off, selection.table.gain_kept[:4], atol=1e-9)
    assert not plot_path(selection_of(small_fit(), 1, None)).collections
