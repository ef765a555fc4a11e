import gc
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gymnasium as gym
import pytest
from filelock import FileLock
from hypothesis import settings

import nas_gym
import samples
import tfrecords
from nas_benchmarks.cli import main
from nas_benchmarks.fingerprints.own_modules import own_modules
from nas_benchmarks.ranking.families import GRAPH
from nas_benchmarks.study.methods import listed

# Before PyTorch loads: its threads would spin while the other test process has the core.
os.environ["OMP_NUM_THREADS"] = "1"
gc.set_threshold(100_000)  # The libraries make millions of objects, which all live on.
# A run in the background inherits that Ctrl-C is ignored, and would hand that down.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
REDUCTIONS = ("bandit", "editor", "tree", "sequence", "box")
TASK_IDS = [env_id for env_id in nas_gym.ENV_IDS if "task" in gym.spec(env_id).kwargs]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def pytest_collection_modifyitems(items):
    """The stand-in is written first. Later, both test processes might wait for it."""
    first = next((item for item in items if "standin" in item.fixturenames), None)
    items.sort(key=lambda item: item is not first)


def blocks_of(page, language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return pattern.findall(page.read_text("utf-8"))


def python_of_the_docs():
    """For each page that has any, its Python blocks as one program."""
    programs = {page: "\n".join(blocks_of(page, "python")) for page in PAGES}
    return {page: quicker(code) for page, code in programs.items() if code}


def quicker(code):
    return (
        code.replace("600_000", "500")
        .replace("128, reduction=", "16, reduction=")
        .replace("seeds=100", "seeds=2")
        .replace("seeds=20)", "seeds=1)")
        .replace("cost=100,", "cost=12,")
        .replace("randperm(1400)", "randperm(100)")
        .replace("(200, 100)", "(3, 100)")
        .replace('"reviews.csv"}', '"reviews.csv", "embeddings": "my-model"}')
    )


@pytest.fixture(scope="session", autouse=True)
def common(tmp_path_factory, worker_id):
    """A folder that all test processes share. It holds the cache, and nothing is downloaded."""
    base = tmp_path_factory.getbasetemp()
    folder = base if worker_id == "master" else base.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAS_GYM_HOME", str(folder / "home"))
        patch.setenv("NAS_GYM_OFFLINE", "1")
        patch.delenv("NAS_GYM_MIRROR", raising=False)
        yield folder


@pytest.fixture(scope="module", autouse=True)
def earlier_files_set_aside(request):
    """What other test files have left in this process would be looked at again and again.

    Each model space goes through all living objects, and each pool of workers is sent the variables
    of all the user's modules.
    """
    gc.collect()
    gc.freeze()

    def in_use():
        return [m for m in own_modules() if m is request.module or m.__name__[:5] != "test_"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("nas_benchmarks.workers.context.own_modules", in_use)
        yield


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder that stands in for every data set's address, served on loopback."""
    folder = tmp_path / "mirror"
    folder.mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("NAS_GYM_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("NAS_GYM_OFFLINE")
        yield folder
        server.shutdown()


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a nas-gym command in this process, checks its exit status, and returns its output."""
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, status=0):
        try:
            main(shlex.split(line))
        except SystemExit as stop:
            assert stop.code == status, capsys.readouterr().err
        else:
            assert status == 0
        return capsys.readouterr()

    return run


def made_once(path, make):
    with FileLock(f"{path}.lock"):
        if not path.exists():
            make(path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)
    return str(path)


@pytest.fixture(scope="session")
def data(common):
    """The 2,532 cells of up to 5 vertices, at 12 and 108 epochs, with made-up metrics."""
    path = common / "small.tfrecord"
    return made_once(path, lambda out: out.write_bytes(b"".join(tfrecords.records(5))))


@pytest.fixture(scope="session")
def reference():
    """A folder of reference data that the repository does not hold: see docs/contributing.md."""
    if not (folder := os.environ.get("NAS_GYM_TEST_DATA")):
        pytest.skip("NAS_GYM_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def standin(reference, common):
    """All 423,624 cells, with modelled validation accuracy."""
    writer = [sys.executable, reference / "tools/write_nb101_standin.py"]
    return made_once(common / "standin.tfrecord", lambda o: subprocess.check_call([*writer, o]))


@pytest.fixture(scope="session")
def benchmarks(common):
    """A folder of made-up files in place of the named benchmarks' downloads."""
    return made_once(common / "benchmarks", samples.write_benchmarks)


@pytest.fixture(scope="session")
def arguments(data, benchmarks, common):
    """Small arguments for any registered environment. A new task needs an entry here, or
    its files in `benchmarks`."""

    def written(name, rows):
        return made_once(common / name, lambda out: samples.write_csv(out, rows))

    by_task = {
        "nas_gym.generated.task:GeneratedTask": lambda: {"dataset": 7},
        "count": lambda: {"n": 5},
        "nb101": lambda: {"data": data},
        "graph": lambda: {"dataset": "proteins"},
        "table": lambda: {
            "data": written("table.csv", samples.results_table()),
            "test": "test",
            "cost": "seconds",
        },
        "text": lambda: {
            "dataset": written("texts.csv", [("text", "label"), *samples.labelled_texts()]),
            "embeddings": made_once(common / "pretrained", samples.write_pretrained),
            "sample_scale": 2e-5,
        },
    }

    def of(env_id):
        task = gym.spec(env_id).kwargs.get("task")
        return by_task[task]() if task in by_task else {"data": benchmarks} if task else {}

    return of


@pytest.fixture
def little_work(monkeypatch):
    """The leaderboard has only two of NAS-Bench-Graph's data sets, and `bayes` screens little."""

    def fewer(entries, shared):
        return listed(entries, {"dataset": "cora,cs"} if entries == [GRAPH] else shared)

    monkeypatch.setattr("nas_benchmarks.ranking.families.listed", fewer)
    monkeypatch.setattr("nas_agents.gp.screening.FIRST", 3)


@pytest.fixture
def named_files(data, arguments, benchmarks, common, little_work, tmp_path, monkeypatch):
    """In the current folder, small files stand in for those that a reader of the docs supplies.

    Some are named only by the manuals of earlier releases.
    """
    monkeypatch.chdir(tmp_path)
    text = arguments("TextClsWideDeep-v0")
    shutil.copy(data, "nasbench.tfrecord")
    shutil.copy(text["dataset"], "reviews.csv")
    shutil.copytree(text["embeddings"], "my-model")
    samples.write_csv(tmp_path / "results.csv", samples.results_table())
    samples.write_csv(tmp_path / "curves.csv", samples.curves_table())
    samples.write_csv(tmp_path / "trials.csv", samples.optuna_table())
    (common / "home").mkdir(exist_ok=True)
    for path in Path(benchmarks).iterdir():  # As if they had been downloaded.
        with suppress(FileExistsError):
            (common / "home" / path.name).symlink_to(path)


@pytest.fixture(autouse=True)
def no_pictures(request, monkeypatch):
    """Figures are built, but only marked tests lay them out and write them, which is slow."""
    if not request.node.get_closest_marker("pictures"):
        save = "nas_benchmarks.reporting.plots.save"
        monkeypatch.setattr(save, lambda figure, stem, for_print: stem.with_suffix(".svg").touch())


@pytest.fixture
def no_report(monkeypatch):
    """Skips the page, which takes seconds, in a test of something else."""
    monkeypatch.setattr("nas_benchmarks.study.experiments.write_page", lambda *_: None)


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """The file in which the tasks of objectives.py log their calls."""
    monkeypatch.setenv("CALLS", str(tmp_path / "calls"))
    return tmp_path / "calls"


@contextmanager
def nas_gym_process(line, **options):
    """A nas-gym command in a process of its own, which can import this folder's modules."""
    command = [sys.executable, "-P", "-m", "nas_benchmarks", *shlex.split(line)]
    paths = filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    with subprocess.Popen(command, env=variables, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    raise AssertionError("it never happened")


@pytest.fixture(
    params=[(env_id, reduction) for env_id in TASK_IDS for reduction in REDUCTIONS],
    ids="-".join,
)
def each_env(request, arguments):
    """The id and arguments of every registered task, in every reduction."""
    env_id, reduction = request.param
    return env_id, arguments(env_id) | {"reduction": reduction}


@pytest.fixture(
    params=[
        (env_id, r)
        for env_id in ("CountSeq-v0", "NB101Bandit-v0", "NASTable-v0")
        for r in REDUCTIONS
    ],
    ids="-".join,
)
def each_task(request, arguments):
    """The same for a formula, a space with invalid points, and a user's table."""
    env_id, reduction = request.param
    return env_id, arguments(env_id) | {"reduction": reduction}
