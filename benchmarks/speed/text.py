"""The text task: the cost of a trial, and a search beside TF-IDF with logistic regression.

python benchmarks/speed/text.py FOLDER_OF_ARCHIVES trials sms_spam 20newsgroups news_aggregator
python benchmarks/speed/text.py FOLDER_OF_ARCHIVES wait 20newsgroups news_aggregator
python benchmarks/speed/text.py FOLDER_OF_ARCHIVES search sms_spam --out runs/text
"""

import csv
import itertools
import os
import resource
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest import mock

import click
import numpy as np
from threadpoolctl import threadpool_limits

import nas_benchmarks
from nas_gym.text import load_examples
from nas_gym.text.task import TextTask

ENV = "TextClsWideDeep-v0"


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


@main.command()
@click.argument("datasets", nargs=-1)
@click.option("--rows", default=2000, help="The size of the sample.")
@click.pass_obj
def wait(data: str, datasets: list[str], rows: int) -> None:
    """CPU seconds to prepare and to encode a sample that is in no cache, per 1,000 texts."""
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, NAS_GYM_HOME=home):
        # The first sample also pays for the imports and the embeddings, so it is not printed.
        for number, dataset in enumerate([datasets[0], *datasets]):
            examples = load_examples(dataset, data)
            sample = np.random.default_rng(number).permutation(len(examples.texts))[:rows]
            labelled = [(examples.texts[k], examples.targets[k].argmax()) for k in sample]
            path = Path(home, f"{number}.csv")
            with path.open("w", encoding="utf-8") as file:
                csv.writer(file).writerows([("text", "label"), *labelled])
            start = time.process_time()
            task = TextTask(dataset=str(path))
            prepared = time.process_time()
            if not number:
                continue
            with threadpool_limits(1):
                task.trainer.corpus.encoded()
            scale = 1000 / len(sample)
            print(
                f"{dataset}, of {len(examples.texts):,} texts: "
                f"{scale * (prepared - start):.2f} before the first trial, "
                f"{scale * (time.process_time() - prepared):.1f} to encode"
            )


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
