"""Small made-up inputs: labelled texts, a pretrained model's folder, and a table of results."""

import csv
import itertools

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
