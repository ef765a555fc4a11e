"""The paper's own TensorFlow Hub modules as the embedding options (the tfhub extra)."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from nas_gym import checks
from nas_gym.errors import DataError, MissingExtraError
from nas_gym.kernels.jit import Array
from nas_gym.text.features import Option, save_table

try:
    import tensorflow as tf
    import tensorflow_hub as hub
except ImportError as error:
    raise MissingExtraError("embeddings=tfhub", extra="tfhub") from error

HANDLES = [
    f"https://tfhub.dev/google/{name}"
    for name in (
        "nnlm-en-dim50-with-normalization/1",
        "nnlm-en-dim128-with-normalization/1",
        "Wiki-words-250-with-normalization/1",
        "universal-sentence-encoder/2",
    )
]
_UNKNOWN = " unknown "  # No text splits into a word with spaces.


def derive(listed: str, folder: Path) -> list[Option]:
    """`listed` has the handles or folders of three tables and an encoder; empty for the paper's."""
    handles = listed.split(",") if listed else HANDLES
    if len(handles) != len(HANDLES):
        checks.refuse("embeddings", "tfhub:TABLE,TABLE,TABLE,ENCODER", f"tfhub:{listed}")
    options = []
    for index, handle in enumerate(handles):
        try:
            module = Path(hub.resolve(str(Path(handle).expanduser()) if "~" in handle else handle))
            if index < len(handles) - 1:
                options.append(Option(f"tokenizer-{index}.json", f"table-{index}"))
                _save_words(module, folder, options[-1])
            else:
                shutil.copytree(module, folder / "tfhub")
                options.append(Option(options[-1].tokenizer, options[-1].table, "tfhub"))
                next(encode_batches(folder, options[-1], ["A trial."]))
        except (OSError, ValueError, tf.errors.OpError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise DataError(f"cannot load the TensorFlow Hub module {handle}: {cause}") from None
    return options


def _save_words(module: Path, folder: Path, option: Option) -> None:
    words = (module / "assets/tokens.txt").read_text("utf-8").removesuffix("\n").split("\n")
    checkpoint = tf.train.load_checkpoint(str(module / "variables/variables"))
    shapes = checkpoint.get_variable_to_shape_map()
    tables = [name for name, shape in shapes.items() if len(shape) == 2 and shape[0] >= len(words)]
    if len(tables) != 1:
        raise ValueError("it needs exactly one variable with a row per line of assets/tokens.txt")
    table = checkpoint.get_tensor(tables[0])[: len(words)]
    save_table(folder, option.table, np.pad(table, ((0, 1), (0, 0))))

    # As Table 4 says: lower case, and without rare characters.
    vocabulary = {word: row for row, word in enumerate([*words, _UNKNOWN])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, _UNKNOWN))
    stripped = normalizers.Replace(Regex(r"[^\w']"), " ")
    tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), stripped])
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / option.tokenizer))


def encode_batches(
    folder: Path, option: Option, texts: list[str]
) -> Iterator[tuple[list[int], Array]]:
    module = hub.load(str(folder / option.encoder))
    encoder = module if callable(module) else module.signatures["default"]  # TensorFlow 1's form.
    for start in range(0, len(texts), 64):
        batch = [text[:5000] for text in texts[start : start + 64]]
        vectors = encoder(tf.constant(batch))
        vectors = vectors["default"] if isinstance(vectors, dict) else vectors
        yield list(range(start, start + len(batch))), vectors.numpy()
