"""The text task: the cost of a trial, and a search beside TF-IDF with logistic regression.

python benchmarks/speed/text.py FOLDER_OF_ARCHIVES trials sms_spam 20newsgroups news_aggregator
python benchmarks/speed/text.py FOLDER_OF_ARCHIVES search sms_spam --out runs/text
"""

import resource
from pathlib import Path
from typing import Any

import click
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import nas_benchmarks
from nas_gym.text import Classifier, load_examples
from nas_gym.text.auc import accuracy, roc_auc
from nas_gym.text.examples import TEST, TRAIN, VALIDATION, Examples

ENV = "TextClsWideDeep-v0"


def tf_idf(examples: Examples) -> tuple[float, Any]:
    """Validation ROC-AUC and test probabilities, with the regularisation that validation picks."""
    texts, parts, targets = np.array(examples.texts, object), examples.parts, examples.targets
    vectoriser = TfidfVectorizer(sublinear_tf=True).fit(texts[parts == TRAIN])
    x, y = vectoriser.transform(texts), targets[parts == TRAIN]

    def fitted(c: float) -> Any:
        found, seen = np.zeros(targets.shape), np.flatnonzero(y.any(0))
        if targets.sum(1).max() == 1:
            model = LogisticRegression(C=c, max_iter=200).fit(x[parts == TRAIN], y.argmax(1))
            found[:, seen] = model.predict_proba(x)
        else:
            for k in seen:
                model = LogisticRegression(C=c, solver="liblinear", random_state=0)
                found[:, k] = model.fit(x[parts == TRAIN], y[:, k]).predict_proba(x)[:, 1]
        return found

    def validation(found: Any) -> float:
        return roc_auc(targets[parts == VALIDATION], found[parts == VALIDATION])

    best = max(map(fitted, (1.0, 10.0)), key=validation)
    return validation(best), best[parts == TEST]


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
@click.option("--out", required=True, type=Path, help="A run that is already there is resumed.")
@click.option("--minutes", default=15.0)
@click.option("--workers", default=2)
@click.pass_obj
def search(data: str, datasets: list[str], out: Path, minutes: float, workers: int) -> None:
    """Evo-NAS against TF-IDF on one split, with a paired bootstrap over the test rows."""
    for dataset in datasets:
        folder, arguments = out / dataset, {"dataset": dataset, "data": data}
        if not folder.exists():
            options: dict[str, Any] = {"minutes": minutes, "workers": workers, "out": folder}
            nas_benchmarks.search(ENV, "evo-nas", env_kwargs=arguments, **options)
        ((record,),) = nas_benchmarks.resume(folder).records.values()
        examples = load_examples(dataset, data)
        rows = np.flatnonzero(examples.parts == TEST)
        targets, (validation, theirs) = examples.targets[rows], tf_idf(examples)
        ours = Classifier(folder).probabilities([examples.texts[row] for row in rows])
        samples = np.random.default_rng(0).integers(len(rows), size=(200, len(rows)))
        gaps = [roc_auc(targets[s], ours[s]) - roc_auc(targets[s], theirs[s]) for s in samples]
        low, high = 100 * np.percentile(gaps, [2.5, 97.5])
        cpu = sum(notes.get("cpu_time", 0) for notes in record.trials.values()) / 60
        print(f"{dataset}: {record.queries} trials in {cpu:.1f} CPU minutes")
        both = {"Evo-NAS": (record.score or 0, ours), "TF-IDF": (validation, theirs)}
        for name, (score, found) in both.items():
            print(
                f"  {name}: validation {100 * score:.2f}, test {100 * roc_auc(targets, found):.2f},"
                f" test accuracy {100 * accuracy(targets, found):.1f}"
            )
        print(f"  difference in test ROC-AUC: [{low:.2f}, {high:.2f}]", flush=True)


if __name__ == "__main__":
    main()
