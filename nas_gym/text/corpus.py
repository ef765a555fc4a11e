"""A data set's features, computed once and kept in the cache."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from nas_gym.data.arrays import Mapped, built_once, digest, save_array
from nas_gym.kernels.jit import Array
from nas_gym.text import features
from nas_gym.text.embeddings import Embeddings, encode, text_cache
from nas_gym.text.examples import Examples
from nas_gym.text.features import Option
from nas_gym.text.splitting import TRAIN


def _built_privately(folder: Path, fill: Callable[[Path], None]) -> Path:
    """The modes keep the texts private in a copy of the folder too."""

    def fill_and_close(scratch: Path) -> None:
        scratch.chmod(0o700)
        fill(scratch)
        for path in scratch.iterdir():
            path.chmod(0o600)

    return built_once(folder, fill_and_close)


class Corpus:
    """The arrays of several folders under one roof: the tables, and the two towers' features.

    The deep features depend on neither the labels nor the split. The encoder's vectors cost far
    more than all the rest, so they are computed only when they are first wanted.
    """

    def __init__(self, examples: Examples, embeddings: Embeddings) -> None:
        self.options = embeddings.options
        self.embeddings_folder = embeddings.folder
        self.tables = Mapped(embeddings.folder)

        def fill_deep(folder: Path) -> None:
            arguments = (embeddings.folder, self.options, self.tables)
            for name, array in features.deep_features(examples.texts, *arguments):
                save_array(folder, name, array)
            with (folder / "texts.txt").open("wb") as file:  # A clean text has no line break.
                file.writelines(f"{text}\n".encode() for text in examples.texts)

        key = digest(examples.texts, embeddings.folder.name)
        whole = text_cache() / f"deep-{key[:32]}"  # Earlier releases encoded into this at once.
        deep = whole if whole.exists() else text_cache() / f"tokens-{key[:32]}"
        self._deep = Mapped(_built_privately(deep, fill_deep))
        self._texts = deep / "texts.txt"
        self._vectors = whole if whole.exists() else text_cache() / f"encoded-{key[:32]}"
        self._encoded = Mapped(self._vectors) if self._vectors.exists() else None
        key = digest(key, examples.checksum, examples.parts.tolist())
        self._folder = _built_privately(
            text_cache() / f"split-{key[:32]}", partial(self._fill, examples)
        )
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

    def has(self, option: Option) -> bool:
        """Say whether the option's features are at hand."""
        return not option.encoder or self._encoded is not None

    def encoded(self) -> Mapped:
        """Return the encoder's vectors. The first call on new texts can take many minutes."""

        def fill(folder: Path) -> None:
            option = self.options[-1]
            texts = self._texts.read_bytes().decode().split("\n")[:-1]
            vectors = encode(self.embeddings_folder, option, texts)
            save_array(folder, features.pooled_name(option), vectors)

        if self._encoded is None:
            self._encoded = Mapped(_built_privately(self._vectors, fill))
        return self._encoded

    def words(self) -> list[str]:
        words: list[str] = json.loads((self._folder / "words.json").read_bytes())
        return words

    def __getitem__(self, name: str) -> Array:
        if name.startswith("table"):
            return self.tables[name]
        if name == features.pooled_name(self.options[-1]):
            return self.encoded()[name]
        of_deep = name.startswith(("pooled", "tokenizer")) and not name.endswith("trained")
        return (self._deep if of_deep else self._split)[name]
