"""One of the four embedding options, as every source of embeddings stores it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym.data.arrays import save_array


@dataclass(frozen=True)
class Option:
    """Names of files in the folder. The encoder's table serves its convolution and fine-tuning."""

    tokenizer: str
    table: str
    encoder: str = ""  # "huggingface" or "tfhub": the kind of encoder, and its subfolder.
    bfloat16: bool = False  # Over twice as quick where the processor has it, at 1% of noise.


def save_table(folder: Path, name: str, table: NDArray[Any]) -> None:
    """Scaled so that rows have a mean length of 1."""
    save_array(folder, name, (table / np.linalg.norm(table, axis=1).mean()).astype(np.float32))
