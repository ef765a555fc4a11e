"""No report calls a supernet's score the network's."""

import html
import re

import pytest

from nas_benchmarks import Results, plot, report, search
from nas_benchmarks.reporting import summary
from nas_gym.outcome import Outcome
from nas_gym.space import Space
from nas_gym.task import TrainedTask

CAVEAT = "with shared weights, not trained alone"


def score(trial):
    return Outcome(sum(trial.choices) / 20, metrics={"size": trial.choices[0]})


class Net(TrainedTask):
    def __init__(self, shared=False, width=5):
        self.space = Space({"width": range(width), "depth": range(4)})
        self.trainer = score
        self.protocol = {"width": width} | ({"scored_with": "shared weights"} if shared else {})


@pytest.mark.parametrize("goal", [{}, {"objectives": "score,size"}])
def test_everything_that_shows_the_score_has_the_caveat(goal, tmp_path, capsys):
    options = {"queries": 15, "workers": 0, "env_kwargs": goal, "progress": True, "verbose": True}
    record = search(Net(shared=True), "random", out=tmp_path, **options)
    lines = re.split(r"[\r\n]", capsys.readouterr().err)
    lines = [line for line in lines if re.search("scored|best", line)]
    assert len(lines) > 15
    results = Results({"random": [record]})
    printed = summary.as_table(results)
    texts = [*lines, repr(record), record._repr_html_(), results._repr_html_()]
    texts += re.findall("^Best architecture.*", printed, re.MULTILINE)
    texts += [path.read_text() for path in tmp_path.glob("*.tex")]
    texts.append((tmp_path / "summary.csv").read_text())
    page = html.unescape((tmp_path / "report.html").read_text())
    texts += re.findall("<table>.*?</table>|<figcaption><b>.*?</figcaption>", page, re.DOTALL)
    for path in tmp_path.glob("*.svg"):
        figure = plot(results, path.stem)
        texts.append(figure.axes[0].get_title("right") + figure.get_suptitle())
    assert [text for text in texts if CAVEAT not in text] == []
    assert "shared" not in repr(search(Net(), "random", queries=1, workers=0))


def test_such_runs_are_not_pooled_with_others(tmp_path):
    tasks = {"a": Net(), "b": Net(width=6), "c": Net(shared=True)}
    for seed, (name, task) in enumerate(tasks.items()):
        search(task, "random", seed=seed, queries=3, workers=0, out=tmp_path / name)
    results = report(*(tmp_path / name for name in tasks), out=tmp_path / "all")
    assert [len(records) for records in results.records.values()] == [1, 1, 1]
    assert results.page.read_text().count("<section>") == 3
    assert len(results.overview["benchmarks"]) == 2
    assert "shared" not in " ".join(results.overview["benchmarks"])
    results = report(tmp_path / "a", tmp_path / "c", out=tmp_path / "two")
    assert not results.overview
    assert "differ in scored_with" in summary.warnings(results)[0]
