"""Reports on one search, on many seeds and on many benchmarks, and the papers' experiments."""

import csv
import dataclasses
import html
import json
import math
import re
import shutil
import sqlite3
import subprocess
import sys
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import nas_gym
from nas_benchmarks import (
    Results,
    compare,
    curve_frame,
    load_results,
    plot,
    report,
    reproduce,
    resume,
    search,
    seed_frame,
    suite,
)
from nas_benchmarks.experiments import EXPERIMENTS
from nas_benchmarks.reporting import plots, stats, summary, trials
from nas_benchmarks.reporting.tables import Table, cells
from nas_gym.wrappers import save_records, wrap_search

NAMES = ["50%_a&b#{x}", "[1] ~^\\input{x}$", "λ é 日本 <|>--", "*"]


@pytest.fixture
def grid(tmp_path):
    """The arguments of a table whose loss falls, and whose size grows, with a and b."""
    cells = [(a, b) for a in range(6) for b in range(5)]
    rows = [(a, b, 1e-6 * (40 - 5 * a - b), 1 + a * a + 3 * b) for a, b in cells]
    pd.DataFrame(rows, columns=["a", "b", "loss", "size"]).to_csv(tmp_path / "t.csv", index=False)
    return {"data": str(tmp_path / "t.csv"), "score": "loss", "minimise": True, "metrics": "size"}


def counted(n, agents=("random", "evolution"), **options):
    options = {"seeds": 3, "queries": 20} | options
    return compare("CountSeq-v0", agents, env_kwargs={"n": n}, **options)


@pytest.mark.pictures
def test_the_page_is_self_contained_and_names_stay_text(data, tmp_path):
    names = {"=1+1": "random", "<script>$\\oops$": "evolution"}
    options = {"seeds": 5, "queries": 40, "env_kwargs": {"data": data}}
    results = compare("NB101Bandit-v0", names, out=tmp_path, **options)
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    for fact in (results.records["=1+1"][0].protocol["checksum"], "NOT an official", "0 to 4"):
        assert fact in page
    with (tmp_path / "summary.csv").open() as file:
        row = next(csv.DictReader(file))
    assert row["agent"] == "'=1+1"
    assert float(row["test"]) == pytest.approx(np.mean([r.test for r in results.records["=1+1"]]))
    with (tmp_path / "curves.csv").open() as file:
        curve = [r for r in csv.DictReader(file) if r["agent"] == "'=1+1" and r["of"] == "test"]
    assert float(curve[-1]["mean"]) == pytest.approx(float(row["test"]))
    assert not {".pdf", ".png"} & {path.suffix for path in tmp_path.iterdir()}
    report(tmp_path)
    for name in ("curves", "regret", "test", "final"):
        assert (tmp_path / f"{name}.png").stat().st_size > 10_000
        assert b"/FontFile2" in (tmp_path / f"{name}.pdf").read_bytes()
        drawing = ElementTree.parse(tmp_path / f"{name}.svg").getroot()
        assert set(names) <= set(drawing.itertext())
        assert drawing.get("width") == "237.6pt"
    assert r"\textless{}script\textgreater{}\$" in (tmp_path / "summary.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_a_table_compiles_whatever_its_names(tmp_path):
    table = Table("a\n\\b", NAMES[1:3], [[name, "-1.2e-06 ± 3e-07"] for name in NAMES])
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{table.latex()}\\end{{document}}", "utf-8")
    command = ["pdflatex", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout


def test_a_search_that_was_run_twice_counts_once(tmp_path):
    def run(seed, searches=1):
        env = wrap_search(gym.make("CountSeq-v0", n=5), queries=4, out=tmp_path, name="mine")
        env.action_space.seed(seed)
        for _ in range(searches):
            env.search.restart()
            env.reset(seed=seed)
            while env.search.record().queries < 4:
                env.step(env.action_space.sample())
                env.reset()

    for arguments in ((0,), (0,), (1, 2)):
        run(*arguments)
    results = load_results(tmp_path)
    assert len(results.records["mine"]) == 4
    assert sorted(seed_frame(results).seed) == [0, 1, 1]
    assert re.search(r"mine +3 ", summary.as_table(results))
    assert "1 of 4 records of mine repeat" in summary.warnings(results)[0]


def test_an_arm_stays_whole_when_a_later_version_carries_it_on(tmp_path):
    counted(4, out=tmp_path)
    with sqlite3.connect(tmp_path / "run.sqlite") as db:
        changed = "json_set(record, '$.settings.added', 1, '$.protocol.added', 1)"
        db.execute(f"UPDATE records SET record = {changed} WHERE seed = '2'")
    db.close()
    results = report(tmp_path)
    assert {label: len(records) for label, records in results.records.items()} == {
        "random": 3,
        "evolution": 3,
    }
    assert "Seeds 2. added=1" in results.page.read_text()


def test_runs_of_different_tasks_get_a_section_each_under_an_overview(tmp_path, grid):
    runs = [counted(4), counted(5)]
    runs.append(
        compare("NASTable-v0", ["random", "evolution"], seeds=3, queries=5, env_kwargs=grid)
    )
    for k, run in enumerate(runs):
        for records in run.records.values():
            marked = {"trained_on_this": k == 0 and records[0].agent == "evolution"}
            records = [dataclasses.replace(r, settings=r.settings | marked) for r in records]
            save_records(records, tmp_path / str(k))
    results = report(*(tmp_path / name for name in "012"), out=tmp_path / "page")
    overview = json.loads(json.dumps(results.to_dict(), allow_nan=False))["overview"]
    assert overview["benchmarks"][:2] == ["count n=4", "count n=5"]
    assert "random on count n=5" in results.records
    losses = np.array([record.score for record in runs[2].records["random"]])
    regrets = np.array(overview["agents"]["random"]["normalised_regret"])
    assert regrets[:, 2] == pytest.approx((losses - 11e-6) / (25.5e-6 - 11e-6), abs=1e-5)
    assert sum(agent["mean_rank"] for agent in overview["agents"].values()) == pytest.approx(3)
    page = results.page.read_text()
    assert page.count("<section>") == 3
    assert "different protocols" not in page
    for text in (page, summary.as_table(results)):
        assert "evolution (trained on 1 of these)" in text
        assert "evolution (trained on this)" in text
        assert re.search(r"1\.\d+e-05", text)
    assert pd.read_csv(tmp_path / "page/seeds.csv").trained_on_this.sum() == 3
    assert (tmp_path / "page/benchmarks/count-n-5/summary.tex").exists()


def test_runs_that_share_no_agent_are_kept_apart_aloud():
    results = Results(counted(4, ["random"]).records | counted(5, ["local"]).records)
    assert "differ in n (random: 4; local: 5)" in summary.warnings(results)[0]


def test_an_agent_keeps_its_colour_and_frames_match_the_records():
    agents = {"mine": "local", "random": "random", "yours": "evolution"}
    results = counted(5, agents)
    alone = Results({"yours": results.records["yours"]})
    drawn = [plot(results), plot(results, "final"), plot(alone, "regret")]
    each = [{line.get_label(): line.get_color() for line in f.axes[0].lines} for f in drawn]
    assert each[0] == each[1]
    assert len(set(each[0].values())) == 3
    assert each[2].items() <= each[0].items()
    assert (
        plots.styles_of(["yours", *"abcdefghijk"], drawn[2:])["yours"]["color"] == each[2]["yours"]
    )
    seeds, along = seed_frame(results), curve_frame(results)
    assert seeds.score.tolist() == [r.score for rs in results.records.values() for r in rs]
    assert sorted(set(along.queries)) == list(range(1, 21))
    assert along[along.queries == 20].regret.tolist() == seeds.regret.tolist()
    assert curve_frame(results, "cost", [0.5]).score.isna().all()
    assert len(repr(results)) < 80
    with pytest.raises(nas_gym.ArgumentError, match="regret"):
        plot(results, "pie")


def test_a_suite_is_one_run_that_resumes(cli, tmp_path):
    line = "CountSeq-v0 n=4 CountSeq-v0 n=5 NBGraph-v0 dataset=cora"
    cli(f"suite {line} --agents a=random,local --seeds 2 --queries 5 --workers 1 --out {tmp_path}")
    longer = resume(tmp_path, queries=9)
    names = ["CountSeq n=4", "CountSeq n=5", "NBGraph cora"]
    assert longer.overview["benchmarks"] == names
    expected = counted(4, ["random"], seeds=2, queries=9).records["random"]
    assert [r.choices for r in longer.records["a on CountSeq n=4"]] == [r.choices for r in expected]
    reductions = [("CountSeq-v0", {"reduction": name}) for name in ("bandit", "tree")]
    assert len(set(seed_frame(suite(reductions, ["random"], seeds=1, queries=2)).benchmark)) == 2
    for bad, message in (("n=4 CountSeq-v0", "must follow"), ("CountSeq-v0 CountSeq-v0", "both")):
        assert message in cli(f"suite {bad} --agents random", 1).err


def night(width, rate, kind, extra):
    if width > 56:
        raise MemoryError(f"wanted {width} MB")
    if kind == "odd":
        raise KeyError("<no such layer>")
    return {"score": 1e-6 * (1 + abs(math.log10(rate) + 3) + (kind == "a")), "size": width}


def test_one_searchs_page_answers_a_nights_questions(cli, tmp_path):
    choices = {
        "width": nas_gym.Int(1, 64),
        "rate": nas_gym.Float(1e-5, 1e-1, log=True),
        "kind": ["a", "b", "c", "odd"],
        "extra": [1, 2],
    }
    task = nas_gym.Objective(choices, night, minimise=True, conditions={"extra": {"kind": ["a"]}})
    record = search(task, "random", queries=80, workers=0, out=tmp_path)
    frame = load_results(tmp_path).to_frame()
    assert frame.extra.isna().tolist() == (frame.kind != "a").tolist()
    assert frame["size"].dropna().tolist() == frame.width[frame.valid].tolist()
    best = trials.best_ten(record)
    assert [int(row[0]) for row in best.rows] == frame.nsmallest(10, "score").queries.tolist()
    shares = trials.importance(record).shares
    assert {name for name, share in shares.items() if share > 0.1} == {"rate", "kind"}
    odd, wide = trials.failures([record])
    assert (odd.common, wide.trials) == ("kind=odd", (frame.width > 56).sum())
    page = (tmp_path / "report.html").read_text()
    assert "raise KeyError(&#34;&lt;no such layer&gt;&#34;)" in page
    assert not re.search("beating|over seeds|interval", page)
    assert {path.stem for path in tmp_path.glob("*.svg")} == {
        "trials",
        "choices",
        "values",
        "curves",
    }
    assert "Traceback" not in cli(f"report {tmp_path}").err
    shown = cli(f"report {tmp_path} --traceback --json")
    assert shown.err.count("Traceback") == odd.trials + wide.trials
    assert json.loads(shown.out)["agents"]["random"]["values"] == [record.values]


def test_fronts_and_their_hypervolume(grid, tmp_path):
    given = grid | {"objectives": "score,size"}
    results = compare(
        "NASTable-v0", ["random"], seeds=2, queries=30, env_kwargs=given, out=tmp_path / "a"
    )
    table = pd.read_csv(grid["data"])
    points = table[["loss", "size"]].to_numpy()
    beaten = [((points <= p).all(1) & (points < p).any(1)).any() for p in points]
    true = table[~np.array(beaten)].sort_values("loss")
    assert results.to_dict()["agents"]["random"]["front"] == [true[["a", "b"]].values.tolist()] * 2
    loss, size = ((true[k] - table[k].min()) / np.ptp(table[k]) for k in ("loss", "size"))
    area = np.diff(loss, append=1) @ (1 - size)
    assert seed_frame(results).hypervolume.tolist() == pytest.approx([area] * 2)
    gaps = curve_frame(results).query("seed == 0").gap
    assert gaps.is_monotonic_decreasing
    assert (gaps.iloc[0] > 0, gaps.iloc[-1]) == (True, 0)
    assert "size from 1 to 38. The reference point is 1" in results.page.read_text()
    assert plot(results, "front").axes[0].lines[0].get_xdata().tolist() == sorted(true["size"])


def test_a_limit_that_nothing_meets_names_the_nearest_miss(grid, tmp_path):
    given = grid | {"limit": "size<=0.5"}
    options = {"seeds": 1, "queries": 30, "env_kwargs": given, "out": tmp_path / "a"}
    results = compare("NASTable-v0", ["random"], **options)
    assert "nearest miss has size 1, validation 4e-05: a=0, b=0" in results.page.read_text()
    found = results.to_dict()["agents"]["random"]
    assert (found["values"], found["nearest_miss"][0]["metrics"]) == ([None], {"size": 1})


def test_printing_one_search_loads_no_heavy_library():
    code = (
        "import sys; from nas_benchmarks.cli import main;"
        "main('search CountSeq-v0 --agent random --queries 3'.split());"
        "print({'scipy.stats', 'pandas', 'matplotlib', 'PIL'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")


@pytest.mark.parametrize("name", EXPERIMENTS)
@pytest.mark.filterwarnings("ignore:.* is left out")
def test_every_experiment_runs_quickly(name, data, arguments, tmp_path, request):
    given = {"data": data} if name.startswith("reductions") else {}
    if name == "leaderboard":
        request.getfixturevalue("little_work")
        given = {"data": data, "agents": "random,bayes"}
    elif name == "nb201-table":
        given = arguments("NB201-v0")
    elif name.removeprefix("evo-nas-") in ("fig4", "fig5", "fig6", "trainers"):
        given = arguments("TextClsWideDeep-v0")
    done = reproduce(name, quick=True, seeds=3, env_kwargs=given, workers=0, out=tmp_path)
    assert all(math.isfinite(claim.estimate.value) for claim in done.claims)
    page = done.page.read_text()
    assert page.count('class="verdict"') == len(done.claims)
    assert done.claims or done.tables
    assert "different protocols" not in page
    if name in ("reductions-fig2", "reductions-samples"):
        assert any("with Adam" in claim.depends_on for claim in done.claims)
    if name == "reductions-samples":
        assert all("new cells only" in claim.depends_on for claim in done.claims)


@pytest.mark.pictures
def test_figures_for_print_outlast_a_resumed_run(tmp_path):
    compare("CountSeq-v0", ["random"], seeds=1, queries=3, out=tmp_path)
    assert not list(tmp_path.glob("*.pdf"))
    report(tmp_path)
    before = sorted(tmp_path.glob("*.p??"))
    resume(tmp_path, queries=4)
    assert sorted(tmp_path.glob("*.p??")) == before != []


def test_an_experiment_is_redrawn_from_its_folder(tmp_path):
    reproduce("evo-nas-fig3", quick=True, out=tmp_path)
    claims = (tmp_path / "claims.csv").read_text()
    (tmp_path / "claims.csv").unlink()
    assert "Figure 3" in report(tmp_path).page.read_text()
    assert (tmp_path / "claims.csv").read_text() == claims


def test_a_report_opens_with_its_setting_and_names_its_units(benchmarks, tmp_path):
    arguments = {"data": benchmarks, "limit": "parameters<=400000"}
    results = compare(
        "NB201-v0", ["random", "local"], env_kwargs=arguments, seeds=6, queries=30, out=tmp_path
    )
    setting = "NB201 cifar10, 30 queries, limit parameters<=400000"
    page = html.unescape(results.page.read_text())
    assert f"<h1>{setting}</h1>" in page
    assert page.index("Data: ") > page.index("Best architectures")
    assert "there is within the limit" in page and "counts as the worst score" in page
    for name in ("summary", "beats", "paper"):
        assert "NB201 cifar10, 30 queries, limit" in (tmp_path / f"{name}.tex").read_text()
    (ax,) = plot(results).axes
    assert ax.get_ylabel() == "validation accuracy (%)"
    assert ax.lines[0].get_drawstyle() == "steps-post"
    assert (ax.lines[0].get_xdata() % 1 == 0).all()


def test_the_paper_table_has_means_and_standard_deviations(tmp_path):
    benchmarks = [("CountSeq-v0", {"n": n}) for n in (5, 6)]
    results = suite(benchmarks, ["random"], seeds=8, queries=20, out=tmp_path)
    (row,) = re.findall(r"^random.*", (tmp_path / "paper.tex").read_text(), re.MULTILINE)
    printed = np.array(re.findall(r"([\d.]+) \$\\pm\$ ([\d.]+)", row), float)
    scores = np.array([[record.score for record in each] for each in results.records.values()])
    expected = np.column_stack([scores.mean(1), scores.std(1, ddof=1)])
    np.testing.assert_allclose(printed, expected, atol=0.006)


def test_equal_values_get_the_digits_of_their_neighbours_and_no_advice():
    column = {"fixed": stats.mean([0.00708552] * 5), "other": stats.mean([0.01, 0.012, 0.014])}
    table = Table.of("", [{"regret": text} for text in cells(column, set()).values()])
    assert table.rows[0] == ["0.0071§"]
    assert table.notes == "§ All values are equal, so there is no interval."


@pytest.mark.parametrize(
    ("env", "arguments"),
    [("NB201-v0", {}), ("TransNAS-v0", {}), ("TransNAS-v0", {"space": "macro"})],
)
def test_cells_are_drawn_and_not_listed(env, arguments, benchmarks):
    record = search(env, "random", queries=1, env_kwargs={"data": benchmarks, **arguments})
    full, other = record.draw([3] * 6), record.draw([3, 3, 3, 3, 3, 2])
    assert (full != other).any()
    assert (full != 255).any(2).mean() > 0.07  # A list of six values inks far less.
