"""The text task: the cost of a trial, and a search beside TF-IDF with logistic regression.

python benchmarks/speed/text.py FOLDER_OF_ARCHIVES trials sms_spam 20newsgroups news_aggregator
python benchmarks/speed/text.py FOLDER_OF_ARCHIVES against OTHER_CHECKOUT sms_spam
python benchmarks/speed/text.py FOLDER_OF_ARCHIVES wait OTHER_CHECKOUT 20newsgroups --rows 2000
python benchmarks/speed/text.py FOLDER_OF_ARCHIVES search sms_spam --out runs/text
"""

import csv
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click
import numpy as np

import nas_benchmarks
from nas_gym.text import load_examples
from nas_gym.text.space import CHOICES

ENV, HERE = "TextClsWideDeep-v0", Path(__file__).parents[2]
# Runs in either checkout. It answers each trial with a line.
_SERVER = """
import json, re, sys, time
from nas_gym.outcome import Trial
from nas_gym.text.task import TextTask
task = TextTask(**json.loads(sys.argv[1]))
for line in sys.stdin:
    start = time.process_time()
    outcome = task.trainer(Trial(*json.loads(line)))
    score = 0.0 if outcome.fault else outcome.score
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e9
    print(json.dumps([time.process_time() - start, score, peak, time.process_time()]), flush=True)
"""


@click.group(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False))
@click.pass_context
def main(context: click.Context, data: str) -> None:
    context.obj = data


@main.command()
@click.argument("datasets", nargs=-1)
@click.option("--count", default=40)
@click.pass_obj
def trials(data: str, datasets: list[str], count: int) -> None:
    """Random trials in one worker. List the largest set last: memory is the peak so far.

    If the texts are not yet encoded, that peak includes the process that encodes them.
    """
    for dataset in datasets:
        arguments = {"dataset": dataset, "data": data}
        record = nas_benchmarks.search(ENV, "random", queries=count, env_kwargs=arguments)
        seconds = [notes.get("cpu_time", np.nan) for notes in record.trials.values()]
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        print(
            f"{dataset}: {count} trials, {np.sum(~record.history['valid'])} failed; CPU seconds: "
            f"mean {np.mean(seconds):.1f}, most {max(seconds):.1f}; worker's peak {peak:.2f} GB"
        )


def _server(checkout: Path, arguments: object, **variables: str) -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, "-P", "-c", _SERVER, json.dumps(arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | variables | {"PYTHONPATH": str(checkout)},
    )


def _ask(server: "subprocess.Popen[str]", choices: list[int], seed: int) -> Any:
    """A trial's CPU seconds and score, and the process's peak memory and CPU seconds so far."""
    assert server.stdin and server.stdout
    print(json.dumps([choices, seed]), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def _random_choices(count: int, seed: int, encoder: bool) -> Any:
    sizes = [len(values) for values in CHOICES.values()]
    sizes[0] -= not encoder
    return np.random.default_rng(seed).integers(sizes, size=(count, len(sizes))).tolist()


@main.command()
@click.argument("other", type=Path)
@click.argument("dataset")
@click.option("--count", default=40)
@click.option("--seed", default=0)
@click.option("--encoder/--no-encoder", default=True, help="Whether trials may choose it.")
@click.pass_obj
def against(data: str, other: Path, dataset: str, count: int, seed: int, encoder: bool) -> None:
    """The same random trials in a checkout of 7c1a87f and here, in turn, on its split. On Linux."""
    arguments = {"dataset": dataset, "data": data}
    rivals = {
        "other": (other, arguments),
        "here, stopping_checks=3": (
            HERE,
            arguments | {"group_copies": False, "stopping_checks": 3},
        ),
        "here": (HERE, arguments | {"group_copies": False}),
    }
    with ExitStack() as stack:
        servers = [stack.enter_context(_server(*rival)) for rival in rivals.values()]
        trials = enumerate(_random_choices(count, seed, encoder))
        found = np.array([[_ask(server, each, k) for server in servers] for k, each in trials])
    for name, (seconds, scores, peaks, _) in zip(rivals, found.transpose(1, 2, 0), strict=True):
        print(
            f"{name}: CPU seconds: mean {seconds.mean():.2f}, most {seconds.max():.1f}, "
            f"{found[:, 0, 0].sum() / seconds.sum():.2f} times cheaper; validation score: median "
            f"{np.median(scores):.4f}, mean {scores.mean():.4f}, best {scores.max():.4f}; "
            f"peak {peaks[-1]:.3f} GB"
        )


@main.command()
@click.argument("other", type=Path)
@click.argument("dataset")
@click.option("--rows", default=2000, help="The size of the sample.")
@click.pass_obj
def wait(data: str, other: Path, dataset: str, rows: int) -> None:
    """CPU seconds from the start of a process to its first result, on a sample that is in no cache.

    The trial is random, but does not choose the encoder.
    """
    examples, (choices,) = load_examples(dataset, data), _random_choices(1, 0, encoder=False)
    sample = np.random.default_rng(0).permutation(len(examples.texts))[:rows]
    labelled = [(examples.texts[k], examples.targets[k].argmax()) for k in sample]
    for checkout in (other, HERE):
        with tempfile.TemporaryDirectory() as home:
            with (path := Path(home, "sample.csv")).open("w", encoding="utf-8") as file:
                csv.writer(file).writerows([("text", "label"), *labelled])
            with _server(checkout, {"dataset": str(path)}, NAS_GYM_HOME=home) as server:
                *_, peak, seconds = _ask(server, choices, 0)
        print(f"{checkout}: {seconds:.1f} CPU seconds, peak {peak:.2f} GB")


@main.command()
@click.argument("datasets", nargs=-1)
@click.option("--out", required=True, type=Path, help="Runs that are already there are resumed.")
@click.option("--seeds", default=3)
@click.option("--minutes", default=5.0)
@click.option("--workers", default=2)
@click.pass_obj
def search(
    data: str, datasets: list[str], out: Path, seeds: int, minutes: float, workers: int
) -> None:
    """Evo-NAS searches, one at a time, each beside TF-IDF on its test rows. Scores are in %."""
    for seed, dataset in itertools.product(range(seeds), datasets):
        folder, arguments = out / f"{dataset}-{seed}", {"dataset": dataset, "data": data}
        if not folder.exists():
            options: dict[str, Any] = {"minutes": minutes, "workers": workers, "out": folder}
            nas_benchmarks.search(ENV, "evo-nas", seed=seed, env_kwargs=arguments, **options)
        (found,) = nas_benchmarks.resume(folder).to_dict()["agents"].values()
        (ours,) = found["test_report"]
        theirs, (low, high) = ours["tf_idf"], ours["difference_interval"]
        print(
            f"{dataset}, seed {seed}: {found['queries'][0]} trials; Evo-NAS and TF-IDF: validation "
            f"{100 * found['score'][0]:.2f}, {100 * theirs['validation']:.2f}; test "
            f"{100 * ours['roc_auc']:.2f}, {100 * theirs['roc_auc']:.2f}, difference "
            f"[{100 * low:.2f}, {100 * high:.2f}]; accuracy {100 * ours['accuracy']:.1f}, "
            f"{100 * theirs['accuracy']:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
