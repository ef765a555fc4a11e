"""A data set's features, computed once and kept in the cache."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.data.arrays import Mapped, built_once, digest, save_array
from nas_gym.text import features
from nas_gym.text.embeddings import Embeddings, text_cache
from nas_gym.text.examples import TRAIN, Examples


class Corpus:
    """The arrays of three folders under one roof: the tables, and the two towers' features.

    The deep features cost the most, and depend on neither the labels nor the split.
    """

    def __init__(self, examples: Examples, embeddings: Embeddings) -> None:
        self.options = embeddings.options
        self.embeddings_folder = embeddings.folder
        self.tables = Mapped(embeddings.folder)

        def fill_deep(folder: Path) -> None:
            arguments = (embeddings.folder, self.options, self.tables)
            for name, array in features.deep_features(examples.texts, *arguments):
                save_array(folder, name, array)

        key = digest(examples.texts, embeddings.folder.name)
        self._deep = Mapped(built_once(text_cache() / f"deep-{key[:32]}", fill_deep))
        key = digest(key, examples.checksum, examples.parts.tolist())
        self._folder = built_once(text_cache() / f"split-{key[:32]}", partial(self._fill, examples))
        self._split = Mapped(self._folder)

    def _fill(self, examples: Examples, folder: Path) -> None:
        training = examples.parts == TRAIN
        words, rarity = features.vocabulary([examples.texts[k] for k in np.flatnonzero(training)])
        (folder / "words.json").write_text(json.dumps(words))
        arrays = features.wide_features(examples.texts, words, rarity)
        arrays |= {"rarity": rarity, "targets": examples.targets, "parts": examples.parts}
        for stream in set(map(features.stream_name, self.options)):
            inside = np.repeat(training, np.diff(self._deep[f"{stream}-starts"]))
            arrays[f"{stream}-trained"] = np.unique(self._deep[f"{stream}-ids"][inside])
        for name, array in arrays.items():
            save_array(folder, name, array)

    def words(self) -> list[str]:
        words: list[str] = json.loads((self._folder / "words.json").read_bytes())
        return words

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name.startswith("table"):
            return self.tables[name]
        of_deep = name.startswith(("pooled", "tokenizer")) and not name.endswith("trained")
        return (self._deep if of_deep else self._split)[name]
