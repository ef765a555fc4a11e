"""The figures that say what to build, after one search."""

import math
from xml.etree import ElementTree

import numpy as np
import pytest

from nas_benchmarks import Results, plot, search
from nas_benchmarks.reporting import summary
from nas_benchmarks.reporting.folder import NAMES
from nas_gym import Float, Int, Objective, pictures


def drawn(record, name):
    return plot(Results({record.agent: [record]}), name)


def points(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return sorted(map(tuple, line.get_xydata().tolist()))


def marked(ax, marker):
    lines = (line for line in ax.lines if line.get_marker() == marker)
    return sorted(tuple(point) for line in lines for point in line.get_xydata().tolist())


def train(rate, depth, extra):
    for epoch in range(1, 10):
        if depth == 4 and epoch == 2:
            raise MemoryError
        yield {"score": 10 - epoch + rate, "size": depth + 1 - rate}


@pytest.fixture(scope="module")
def halved():
    choices = {"rate": Float(1e-3, 1, log=True), "depth": Int(1, 4), "extra": ["a", "b"]}
    conditions = {"extra": {"depth": [2]}}
    task = Objective(choices, train, minimise=True, epochs=9, conditions=conditions)
    start = [{"rate": 0.5, "depth": 4, "fidelity": 3}]
    goal = {"limit": "size<=3"}
    return search(task, "asha", cost=90, start=start, workers=0, env_kwargs=goal)


def test_each_choice_has_the_scores_of_one_fidelity_and_of_its_active_trials(halved):
    frame = halved.to_frame()
    first = frame[frame.valid & (frame.fidelity == 1)]
    rate, depth, extra = drawn(halved, "values").axes
    assert (rate.get_title(), rate.get_xscale()) == ("rate", "log")
    shown = marked(rate, "o") + marked(rate, "^")
    assert sorted(x for x, _ in shown) == sorted(first.rate)
    assert all(y == 9 + x for x, y in marked(rate, "o"))
    assert len(marked(extra, "o") + marked(extra, "^")) == (first.depth == 2).sum() > 0
    assert [label.get_text() for label in depth.get_xticklabels()] == ["1", "2", "3", "4"]
    assert {round(x) for x, _ in marked(depth, "x")} == {3}
    assert rate.lines[-1].get_xdata()[0] == halved.values["rate"]


def test_learning_curves_have_every_epoch(halved):
    (ax,) = drawn(halved, "learning").axes
    winner = [point for point in points(ax, "winner") if not math.isnan(point[0])]
    assert winner == [(epoch, 10 - epoch + halved.values["rate"]) for epoch in range(1, 10)]
    assert (1, 9.5) in points(ax, "failed")


def test_shorter_trainings_are_drawn_apart(halved):
    frame = halved.to_frame()
    in_full = frame[(frame.status == "scored") & (frame.fidelity == 9)]
    (ax,) = drawn(halved, "trials").axes
    assert sorted(y for _, y in points(ax, "trial")) == sorted(in_full.score)
    (ax,) = drawn(halved, "limit").axes
    assert [y for _, y in points(ax, "winner")] == [halved.score]
    assert {x for x, _ in points(ax, "limit")} == {3}
    assert min(y for _, y in points(ax, "trained for less")) > 6


def test_the_front_is_numbered_as_in_its_table_and_a_diverged_trial_squashes_nothing():
    def function(x, waste):
        return {"score": 1e30 if x == 5 else 10 - x + waste, "size": x, "speed": -x}

    task = Objective({"x": range(6), "waste": range(3)}, function, minimise=True)
    record = search(task, "random", workers=0, env_kwargs={"objectives": "score,size,max:speed"})
    (ax,) = drawn(record, "front").axes
    assert points(ax, "front") == [(x, 10 - x) for x in range(5)]
    assert (len(points(ax, "trial")), len(points(ax, "off the scale"))) == (10, 3)
    assert ax.get_ylim()[1] < 50
    table = {row[0]: (float(row[2]), float(row[1])) for row in summary.front_table(record).rows}
    assert {text.get_text(): tuple(text.xy) for text in ax.texts} == table
    assert drawn(record, "front-2").axes[0].get_xlabel() == "speed"


@pytest.mark.pictures
def test_the_page_begins_with_the_winner_and_names_stay_text(tmp_path):
    name = "$\\oops$<b>"

    def function(**values):
        for epoch in range(2):
            yield {"score": epoch + values["x"], name: values["x"]}

    task = Objective({name: ["$\\a$", "$\\b$"], "x": range(2)}, function, epochs=2)
    goal = {"objectives": f"score,{name}"}
    search(task, "random", workers=0, env_kwargs=goal, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert page.index("data:image/png") < page.index("data:image/svg")
    assert name not in page
    assert all(NAMES.fullmatch(path.name) for path in tmp_path.glob("*.svg"))
    texts = {
        path.stem: set(ElementTree.parse(path).getroot().itertext())
        for path in tmp_path.glob("*.svg")
    }
    assert {name, "$\\a$", "$\\b$"} <= texts["values"]
    assert name in texts["front"]


def test_of_many_choices_and_names_those_that_count_are_shown():
    choices = {f"c{k}": [0, 1] for k in range(31)} | {"op": list("abcdefghijkl")}
    task = Objective(choices, lambda op, **_: ord(op))
    axes = drawn(search(task, "random", queries=150, workers=0), "values").axes
    assert (len(axes), axes[-1].get_title()) == (30, "op (4 more)")
    assert "".join(label.get_text() for label in axes[-1].get_xticklabels()) == "efghijkl"


@pytest.mark.parametrize("count", [1, 15, 30])
def test_a_listing_keeps_long_names_inside_its_picture(count):
    picture = pictures.listing({f"{'block.' * 20}{k}": "conv" * 30 for k in range(count)})
    inked = np.argwhere((picture != 255).any(2))
    assert (inked.min(0) > 2).all() and (inked.max(0) < np.array(picture.shape[:2]) - 2).all()
