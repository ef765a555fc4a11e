"""The file of a trained network: JSON, with the facts of its training and each layer."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nas_gym import DataError
from nas_gym.files import OwnFiles, file_digest
from nas_gym.kernels.jit import Array

FORMAT = 1
SHIPPED = Path(__file__).parent


@dataclass(frozen=True)
class WeightsFile:
    """The file of one agent, whose layers have those shapes."""

    agent: str
    shapes: Mapping[str, tuple[int, ...]]

    @property
    def name(self) -> str:
        return f"{self.agent.replace('-', '_')}.json"

    def write(self, folder: Path, facts: dict[str, Any], layers: list[Array]) -> None:
        """Write the file in one step."""
        stored = {"format": FORMAT} | facts
        for name, layer in zip(self.shapes, layers, strict=True):
            stored[name] = layer.astype(float).round(5).tolist()
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in stored.items()]
        with OwnFiles(folder, "weights").writing() as scratch:
            (scratch / self.name).write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")

    def read(self, folder: str | Path) -> tuple[list[Array], str]:
        """Return the layers, and the file's checksum."""
        path = Path(folder).expanduser() / self.name
        if not path.is_file():
            raise DataError(
                f"{path} does not exist: make it with nas-gym train --agent {self.agent}"
            )
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] != FORMAT:
                raise DataError(
                    f"{path} has format {stored['format']}, and this nas-gym reads {FORMAT}"
                )
            layers = [
                np.array(stored[name], np.float32).reshape(shape)
                for name, shape in self.shapes.items()
            ]
            if not all(np.isfinite(layer).all() for layer in layers):
                raise ValueError("a weight is not a finite number")
        except KeyError as error:
            raise DataError(f"{path} is damaged (it has no {error}): train it again") from None
        except (ValueError, LookupError, TypeError) as error:
            raise DataError(f"{path} is damaged ({error}): train it again") from None
        return layers, file_digest(path)[:16]
