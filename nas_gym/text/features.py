"""What a model reads of a text. Training and prediction both get it from here.

Features are named arrays. A *bag* is a sparse matrix with a row per text and a column per token,
stored as its `-starts`, `-ids` and `-weights`.
"""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from nas_gym.data.arrays import save_array
from nas_gym.kernels.jit import Array

MAX_CHARACTERS = 50_000
MAX_WORDS = 100_000  # In the wide tower's vocabulary.
SEQUENCE = 128  # The convolution reads this many tokens from the start of a text.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\S")  # Chinese and Japanese, a character at a time.
Named = dict[str, Array]


class Features(Protocol):
    def __getitem__(self, name: str, /) -> Array: ...


class Bag(NamedTuple):
    starts: Array
    ids: Array
    weights: Array


def bag_of(features: Features, name: str) -> Bag:
    return Bag(*(features[f"{name}-{part}"] for part in Bag._fields))


def _ragged(lists: Iterable[Iterable[int]]) -> tuple[Array, Array]:
    """Return where each list starts, and their items end to end."""
    rows = [np.fromiter(items, np.int32) for items in lists]
    return np.cumsum([0, *map(len, rows)]), np.concatenate(rows)


def _bag(name: str, starts: Array, ids: Array, importance: Array) -> Named:
    """Weights are (1 + log count) times the token's importance, at unit length per text."""
    shape = (len(starts) - 1, len(importance))
    bag = sparse.csr_array((np.ones(len(ids), np.float32), ids.copy(), starts.copy()), shape)
    bag.sum_duplicates()
    weights = (1 + np.log(bag.data)) * importance[bag.indices]
    owners = np.repeat(np.arange(shape[0]), np.diff(bag.indptr))
    weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
    return {
        f"{name}-starts": bag.indptr.astype(np.int64),
        f"{name}-ids": bag.indices.astype(np.int32),
        f"{name}-weights": weights.astype(np.float32),
    }


def _words(text: str) -> list[str]:
    return _WORD.findall(text[:MAX_CHARACTERS].lower())


def vocabulary(texts: Sequence[str]) -> tuple[list[str], NDArray[np.float32]]:
    """Return the commonest words of the training texts, and their inverse document frequencies."""
    counts = Counter(word for text in texts for word in dict.fromkeys(_words(text)))
    common = dict(counts.most_common(MAX_WORDS))
    rarity = 1 + np.log((1 + len(texts)) / (1 + np.array(list(common.values()), float)))
    return list(common), rarity.astype(np.float32)


def wide_features(texts: Sequence[str], words: list[str], rarity: Array) -> Named:
    numbers = {word: number for number, word in enumerate(words)}
    known = ((numbers[word] for word in _words(text) if word in numbers) for text in texts)
    return _bag("words", *_ragged(known), rarity)


@dataclass(frozen=True)
class Option:
    """The files of an embedding option. An encoder's table serves convolution and fine-tuning."""

    tokenizer: str
    table: str
    encoder: str = ""  # "huggingface" or "tfhub": the kind of encoder, and its subfolder.
    bfloat16: bool = False  # Over twice as quick where the processor has it, at 1% of noise.


def save_table(folder: Path, name: str, table: Array) -> None:
    """Scaled so that rows have a mean length of 1."""
    save_array(folder, name, (table / np.linalg.norm(table, axis=1).mean()).astype(np.float32))


def unit_rows(vectors: Array) -> Array:
    scaled: Array = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
    return scaled


def stream_name(option: Option) -> str:
    return option.tokenizer.removesuffix(".json")


def pooled_name(option: Option) -> str:
    return f"pooled-{option.encoder or option.table}"


def deep_features(
    texts: Sequence[str], folder: Path, options: Sequence[Option], tables: Features
) -> Iterator[tuple[str, Array]]:
    """Per tokenizer, a bag and the opening tokens. Per table, a frozen vector for each text."""
    from tokenizers import Tokenizer

    for stream, group in itertools.groupby(options, stream_name):
        sharing = list(group)
        tokenizer = Tokenizer.from_file(str(folder / sharing[0].tokenizer))
        chunks = (texts[start : start + 1000] for start in range(0, len(texts), 1000))
        starts, ids = _ragged(
            encoding.ids
            for chunk in chunks
            for encoding in tokenizer.encode_batch_fast(
                [text[:MAX_CHARACTERS] for text in chunk], add_special_tokens=False
            )
        )
        size = len(tables[sharing[0].table])
        bag = _bag(stream, starts, ids, np.ones(size, np.float32))
        yield from bag.items()
        opening = np.arange(len(ids)) - np.repeat(starts[:-1], np.diff(starts)) < SEQUENCE
        yield f"{stream}-opening-starts", np.cumsum([0, *np.minimum(np.diff(starts), SEQUENCE)])
        yield f"{stream}-opening-ids", ids[opening]
        matrix = sparse.csr_array(tuple(bag.values())[::-1], (len(texts), size))
        for option in sharing:
            if not option.encoder:
                pooled = unit_rows(matrix @ tables[option.table])
                yield pooled_name(option), pooled.astype(np.float16)
