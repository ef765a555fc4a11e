"""The saved model: a folder that needs neither the cache nor a download to label new text."""

import json
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from nas_gym import checks
from nas_gym.errors import DataError
from nas_gym.files import OwnFiles
from nas_gym.text import features
from nas_gym.text.assessment import predicted
from nas_gym.text.corpus import Corpus
from nas_gym.text.embeddings import encode
from nas_gym.text.examples import clean
from nas_gym.text.features import Option
from nas_gym.text.model import Model, placed, small_steps

FORMAT = 1
_CHUNK = 20_000


def save_classifier(
    folder: Path, corpus: Corpus, option: Option, weights: bytes, facts: dict[str, Any]
) -> None:
    with OwnFiles(folder, "model", _earlier_model).writing() as scratch:
        tensors = safetensors.torch.load(weights)
        for name in (option.table, "rarity"):
            tensors[name] = torch.tensor(corpus[name], device="cpu")
        (scratch / "model.safetensors").write_bytes(safetensors.torch.save(tensors))
        shutil.copy(corpus.embeddings_folder / option.tokenizer, scratch)
        if option.encoder:
            shutil.copytree(corpus.embeddings_folder / option.encoder, scratch / option.encoder)
        stored = {"format": FORMAT, **facts, "option": vars(option), "words": corpus.words()}
        (scratch / "model.json").write_text(json.dumps(stored, indent=1))


def _earlier_model(folder: Path) -> list[Path]:
    """Return the files of a model that a release without manifests saved in the folder."""
    try:
        option = Option(**json.loads((folder / "model.json").read_bytes())["option"])
    except (OSError, ValueError, KeyError, TypeError):
        return []
    encoder = (folder / option.encoder).rglob("*") if option.encoder else ()
    names = (option.tokenizer, "model.safetensors", "model.json")
    paths = [*encoder, *(folder / name for name in names)]
    return [path for path in paths if path.is_file() and folder.resolve() in path.resolve().parents]


class Classifier:
    """A text model that a search has saved.

    Args:
        folder: The model's own folder, or that of the search.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        given = Path(folder).expanduser()
        self._folder = given if (given / "model.json").exists() else given / "model"
        if not (self._folder / "model.json").exists():
            raise DataError(f"{given} holds no saved model: a finished text search saves one")
        try:
            stored = json.loads((self._folder / "model.json").read_bytes())
            if stored["format"] != FORMAT:
                raise ValueError(f"it has format {stored['format']}; this nas-gym reads {FORMAT}")
            self.classes: list[str] = stored["classes"]
            self.multi_label: bool = stored["multi_label"]
            self._at_least_one: bool = stored.get("at_least_one", True)
            self.text_column: str = stored["text_column"]
            self.validation: float = stored["validation"]
            self.test: float | None = stored["test"]
            self._config = stored["choices"]
            self._words = stored["words"]
            self._option = Option(**stored["option"])
            (self._folder / self._option.tokenizer).stat()
            tensors = safetensors.torch.load_file(self._folder / "model.safetensors")
            self._fixed = {k: tensors.pop(k).numpy() for k in (self._option.table, "rarity")}
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            raise DataError(f"cannot read the model in {self._folder}: {error}") from None
        self._tensors = placed(tensors)

    def probabilities(self, texts: Iterable[str]) -> NDArray[np.float64]:
        """Return a row for each text, and a column for each of `classes`.

        Args:
            texts: A list of strings.
        """
        listed = [] if isinstance(texts, str) else list(texts)
        if isinstance(texts, str) or not all(isinstance(text, str) for text in listed):
            checks.refuse("texts", "a list of strings", texts)
        parts = [np.zeros((0, len(self.classes)))]
        for start in range(0, len(listed), _CHUNK):
            chunk = list(map(clean, listed[start : start + _CHUNK]))
            arrays = features.wide_features(chunk, self._words, self._fixed["rarity"])
            arrays |= features.deep_features(chunk, self._folder, [self._option], self._fixed)
            if self._option.encoder:
                vectors = encode(self._folder, self._option, chunk)
                arrays[features.pooled_name(self._option)] = vectors
            model = Model(self._config, self._option, arrays | self._fixed, self._tensors)
            with small_steps():
                parts.append(model.probabilities(np.arange(len(chunk)), self.multi_label))
        return np.concatenate(parts)

    def labels(self, probabilities: NDArray[np.float64]) -> list[Any]:
        """Return the likeliest class of each row.

        If rows have several labels, each gets a list: that class, and any other with a probability
        over one half. If some training rows had no class, the likeliest too must be over one half.

        Args:
            probabilities: What `probabilities` returned.
        """
        if not self.multi_label:
            return [self.classes[k] for k in probabilities.argmax(1)]
        counts = predicted(probabilities, True, self._at_least_one).sum(1)
        ranked = (np.argsort(-row)[:n] for row, n in zip(probabilities, counts, strict=True))
        return [[self.classes[k] for k in top] for top in ranked]

    def predict(self, texts: Iterable[str]) -> list[Any]:
        """Return the `labels` of the texts.

        Args:
            texts: A list of strings.
        """
        return self.labels(self.probabilities(texts))
