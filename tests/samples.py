"""Small made-up inputs: labelled texts, a pretrained model's folder, tables and benchmarks."""

import csv
import itertools
import json
import pickle

import numpy as np

TOPICS = {
    "NA": ["goal", "match", "team", "coach", "score", "league"],
    "None": ["bake", "flour", "oven", "salt", "stir", "dough"],
    "007": ["orbit", "rocket", "moon", "launch", "star", "probe"],
}
COMMON = ["the", "a", "of", "new", "very", "today", "café", "with", "and", "it"]
WORDS = [*COMMON, *itertools.chain(*TOPICS.values())]


def labelled_texts(count=300):
    """Each text has words of its topic, and one of any topic."""
    rng = np.random.default_rng(0)
    rows = []
    for label in rng.choice(list(TOPICS), count).tolist():
        own = rng.choice(TOPICS[label], rng.integers(3))
        words = rng.permutation([*own, *rng.choice(COMMON, 4), rng.choice(WORDS)])
        rows.append((" ".join(words[:3]) + ', "so"; ' + " ".join(words[3:]), label))
    return rows


def write_csv(path, rows, encoding="utf-8", **dialect):
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return path


def write_pretrained(folder, hidden=256):
    """A BERT of one small layer, with seeded random weights."""
    import tokenizers
    import torch
    import transformers

    vocabulary = {word: k for k, word in enumerate(["[UNK]", *WORDS])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    sizes = {"hidden_size": hidden, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.BertConfig(vocab_size=len(vocabulary), num_hidden_layers=1, **sizes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.BertModel(config).save_pretrained(folder)


def results_table():
    """With a header. One combination is missing, and another has two runs."""
    rows = [
        [op, width, rate, round(0.5 + k / 10 + width / 1000 - rate, 4), 0.25 + k / 10, width / 2]
        for (k, op), width, rate in itertools.product(
            enumerate(["none", "NA", "conv"]), [8, 16, 128], [0.01, 0.1]
        )
    ]
    rows[0] = [*rows[1][:3], rows[1][3] + 0.02, *rows[1][4:]]
    return [["op", "width", "rate", "score", "test", "seconds"], *rows]


def curves_table():
    """With a header: 12 settings, for 9 epochs each. Wide networks start worse and end better."""
    rows = [
        [
            width,
            rate,
            epoch,
            round(0.9 - rate - (1 + width / 64) / (2 + epoch) ** 2 + width / 4000, 4),
            width * epoch,
            width / 8,
        ]
        for width, rate, epoch in itertools.product(
            [8, 16, 32, 64], [0.001, 0.01, 0.1], range(1, 10)
        )
    ]
    return [["width", "rate", "epoch", "score", "seconds", "latency"], *rows]


def optuna_table(count=40):
    """With a header: a random sweep, in which trial 3 failed and trial 5 was pruned."""
    rng = np.random.default_rng(0)
    rows = [
        [
            k,
            1 - abs(power + 3) / 10 + depth / 100,
            f"0 days 00:01:{k:02}.500000",
            depth,
            10**power,
            "COMPLETE",
        ]
        for k, power, depth in zip(
            range(count),
            rng.uniform(-5, -1, count).tolist(),
            rng.integers(1, 5, count).tolist(),
            strict=True,
        )
    ]
    rows[3][1], rows[3][-1], rows[5][1], rows[5][-1] = "", "FAIL", 9.0, "PRUNED"
    return [["number", "value", "duration", "params_depth", "params_rate", "state"], *rows]


def write_curves(folder):
    """Those of Quick-Tune and NMTLC. Every third of the former's curves is cut off."""
    from nas_gym.tasks import nmt, quicktune

    grid = list(itertools.product([0.001, 0.01, 0.1], [8, 16, 32, 64], [0, 1], [0, 0.1, 0.2]))
    header = ["", "lr", "batch_size", "cat:model:small", "cat:model:large", "drop"]
    rows = [[k, rate, size, 1 - big, big, drop] for k, (rate, size, big, drop) in enumerate(grid)]
    write_csv(folder / "quicktune-settings.csv", [header, *rows])
    scores = {k: [k + e / 2 for e in range(50 if k % 3 else 5)] for k in range(len(grid))}
    costs = {k: [2.0] * len(curve) for k, curve in scores.items()}
    for name, curves in ("scores", scores), ("costs", costs):
        each = dict.fromkeys(quicktune.DATASETS, curves) | {"info": {"metric": "made up"}}
        (folder / f"quicktune-{name}.json").write_text(json.dumps(each))
    trainings = [
        {
            "dataset_name": name,
            "basemodel": "scratch",
            "hyperparams": {"initial_lr": rate, "model_size": size, "num_layers": 2 + big},
            "perplexity_curve": [10 + k + 50 / point for point in range(1, 3 + k % 7)],
        }
        for name in (*nmt.FROM_SCRATCH, *nmt.FINE_TUNED)
        for k, (rate, size, big, _) in enumerate(grid)
    ]
    (folder / "nmtlc.pickle").write_bytes(pickle.dumps(trainings))


def write_benchmarks(folder):
    """The downloads of NAS-Bench-201, NAS-Bench-Macro and LCBench, with 60 settings in the last."""
    import pyarrow
    import pyarrow.parquet

    from nas_gym.tasks import lcbench, nb201, transnas

    folder.mkdir()
    tests = [[index, 50 + index % 40] for index in range(nb201.CELLS)]
    costs = [
        [
            str(cell),
            *[1 + cell.count(2) + cell.count(3) / 4] * 3,
            cell[0] - 1,
            *[2 + cell.count(2)] * 6,
        ]
        for cell in itertools.product(range(5), repeat=6)
    ]
    for name in nb201.CLASSES:
        write_csv(folder / f"nb201-test-{name}.csv", [["index", "accuracy"], *tests])
        write_csv(folder / f"nb201-devices-{name}.csv", [["net", *nb201.DEVICE_METRICS], *costs])

    cells = list(map(nb201.from_index, range(nb201.CELLS)))
    proxies = [[index, sum(cell)] for index, cell in enumerate(cells)]
    for proxy in nb201.PROXIES:
        write_csv(folder / f"nb201-proxy-cifar10-{proxy}.csv", [["index", proxy], *proxies])
    short = [{"arch": nb201.to_string(c), "valacc": 60.0 + sum(c), "cost": 99.0} for c in cells]
    (folder / "nb201-12-epochs-cifar10.pickle").write_bytes(pickle.dumps(short))
    micro = ["64-41414-{}_{}{}_{}{}{}".format(*c) for c in itertools.product(range(4), repeat=6)]
    digits = ("".join(c) for n in (4, 5, 6) for c in itertools.product("1234", repeat=n))
    macro = [f"64-{text}-basic" for text in digits if text.count("4") < 3]
    for space, strings in ("micro", micro), ("macro", macro):
        for k, name in enumerate(transnas.DATASETS):
            scores = [[text, 40 + k + text.count("3") + text.count("2") / 4] for text in strings]
            (folder / f"transnas-{space}-{name}.json").write_text(json.dumps(scores))

    networks = {
        "".join(map(str, code)): {
            "test_acc": [70 + sum(code) + code[0] / 4 + run for run in (0, 1, 2)],
            "params": 1000 * sum(code),
            "flops": 9000 * sum(code),
        }
        for code in itertools.product(range(3), repeat=8)
    }
    (folder / "nas-bench-macro_cifar10.json").write_text(json.dumps(networks))

    write_curves(folder)

    def write(name, columns):
        pyarrow.parquet.write_table(pyarrow.table(columns), folder / f"lcbench-{name}.parquet")

    rng, trials, epochs = np.random.default_rng(0), np.arange(60), np.arange(52)
    drawn = rng.random((7, 60))
    sizes = [(16 * 32 ** drawn[0]).astype(int), 1e-4 * 1000 ** drawn[1], *drawn[2:4]]
    sizes += [1 + (4 * drawn[4]).astype(int), (64 * 16 ** drawn[5]).astype(int), drawn[6]]
    write("config", {"trial": trials, **dict(zip(lcbench.PARAMETERS, sizes, strict=True))})
    for name in lcbench.DATASETS:
        score = 90 - 40 * abs(drawn[1] - rng.uniform(0.5, 0.7)) - 10 * drawn[6]
        final = {"final_val_accuracy": score, "final_test_accuracy": score - 1}
        write(
            f"{name}-results", {"trial": trials, "model_parameters": sizes[4] * sizes[5], **final}
        )
        curves = np.outer(score, np.minimum(epochs / 50, 1) ** 0.2).ravel()
        points = {"trial": trials.repeat(52), "epoch": np.tile(epochs, 60)}
        points |= {"Train/val_accuracy": curves, "Train/test_result": curves - 1}
        write(f"{name}-metrics", points | {"time": np.outer(sizes[4], epochs).ravel()})
