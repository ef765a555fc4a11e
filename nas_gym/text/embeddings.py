"""The four pretrained embedding options (Table 4), derived once and kept in the cache.

Their folder holds `embeddings.json`, which names each option's tokenizer, token table and encoder.
"""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nas_gym import checks
from nas_gym.data.arrays import built_once, digest
from nas_gym.data.downloads import home
from nas_gym.data.progress import progress_bar
from nas_gym.errors import DataError
from nas_gym.files import file_digest
from nas_gym.kernels.jit import Array
from nas_gym.text.features import Option, save_table, unit_rows
from nas_gym.trials.settings import on_cpu

DEFAULT = "sentence-transformers/all-MiniLM-L6-v2"
WIDTHS = (50, 128, 250)
ENCODER_TOKENS = 128


def text_cache() -> Path:
    """Return the folder of the texts and their features, which only this user can enter."""
    folder = home() / "text-format-1"
    try:
        if sys.platform != "win32" and folder.exists() and folder.stat().st_uid != os.getuid():
            folder = folder.with_name(f"{folder.name}-{os.getuid()}")  # The cache is a shared one.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if folder.stat().st_mode & 0o077:  # Earlier releases left it open.
            folder.chmod(0o700)
    except OSError as error:
        raise DataError(
            f"cannot keep texts privately in {folder} (NAS_GYM_HOME moves it): {error.strerror}"
        ) from None
    return folder


class Embeddings:
    def __init__(self, source: str | os.PathLike[str]) -> None:
        if not isinstance(source, str | os.PathLike) or not str(source):
            checks.refuse("embeddings", "a Hugging Face model's name, a folder or 'tfhub'", source)
        name = os.fspath(source)
        parts = [Path(part).expanduser() for part in name.removeprefix("tfhub:").split(",") if part]
        files = sorted(file for part in parts if part.is_dir() for file in part.rglob("*"))
        stamps = [(str(f.resolve()), f.stat().st_size, f.stat().st_mtime_ns) for f in files]
        folder = text_cache() / f"embeddings-{digest(name, stamps)[:32]}"
        self.folder = built_once(folder, lambda scratch: _derive(name, scratch))
        stored = json.loads((folder / "embeddings.json").read_bytes())
        self.options = [Option(**option) for option in stored["options"]]
        self.checksum: str = stored["checksum"]


def _derive(name: str, folder: Path) -> None:
    if name == "tfhub" or name.startswith("tfhub:"):
        from nas_gym.text import tfhub

        options = tfhub.derive(name.partition(":")[2], folder)
    else:
        options = _from_hugging_face(name, folder)
    # Of the encoder's weights alone: the tables are computed, and their last bits vary by machine.
    weights = [*folder.rglob("*.safetensors"), *folder.glob("tfhub/variables/*.data*")]
    sources = sorted([*weights, *folder.glob("tokenizer*.json")])
    stored = {"options": list(map(vars, options)), "checksum": digest(*map(file_digest, sources))}
    (folder / "embeddings.json").write_text(json.dumps(stored))


@contextmanager
def _quiet_transformers() -> Iterator[Any]:
    import transformers

    logging: Any = transformers.utils.logging
    level = logging.get_verbosity()
    bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _load_model(transformers: Any, name: str) -> Any:
    """From safetensors only, with no code of the model's own: nothing is unpickled or run."""
    options = {"use_safetensors": True, "trust_remote_code": False}
    with on_cpu():
        return transformers.AutoModel.from_pretrained(name, **options).float().eval()


def _from_hugging_face(name: str, folder: Path) -> list[Option]:
    """The tables are the leading principal components of the model's own token table."""
    location = str(Path(name).expanduser()) if name.startswith("~") else name
    with _quiet_transformers() as transformers:
        try:
            model = _load_model(transformers, location)
            wrapped = transformers.AutoTokenizer.from_pretrained(location, trust_remote_code=False)
            tokenizer = wrapped.backend_tokenizer
            table = model.get_input_embeddings().weight.detach().double().numpy()
        except (OSError, ValueError, AttributeError, NotImplementedError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise DataError(f"cannot load embeddings={name}: {cause}") from None
        model.save_pretrained(folder / "huggingface")
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = table - table.mean(0)
    axes = np.linalg.eigh(table.T @ table).eigenvectors[:, ::-1]
    largest = axes[np.abs(axes).argmax(0), np.arange(len(axes))]
    axes = axes * np.sign(largest)  # Signs are arbitrary.
    options = [Option("tokenizer.json", f"table-{width}") for width in WIDTHS]
    for option, width in zip(options, WIDTHS, strict=True):
        save_table(folder, option.table, table @ axes[:, :width])
    return [*options, Option("tokenizer.json", options[-1].table, "huggingface", _has_bfloat16())]


def _has_bfloat16() -> bool:
    import torch

    # The switch that PyTorch's own kernels ask; it has no public name in every version we accept.
    return not torch.cuda.is_available() and torch.cpu._is_avx512_bf16_supported()


def encode(folder: Path, option: Option, texts: Sequence[str]) -> NDArray[np.float16]:
    """Return the sentence encoder's vector for each text, at unit length."""
    distinct = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    if option.encoder == "tfhub":
        from nas_gym.text.tfhub import encode_batches
    else:
        encode_batches = _encode_batches
    vectors = np.zeros((0, 0), np.float16)
    with progress_bar("Encoding texts", len(distinct), unit=" texts", delay=2, leave=False) as bar:
        for rows, batch in encode_batches(folder, option, list(distinct)):
            if not vectors.size:
                vectors = np.zeros((len(distinct), batch.shape[1]), np.float16)
            vectors[rows] = unit_rows(batch)
            bar.update(len(rows))
    return vectors[[distinct[text] for text in texts]]


def _encode_batches(
    folder: Path, option: Option, texts: list[str]
) -> Iterator[tuple[list[int], Array]]:
    """Mean-pooled outputs. A batch holds texts of one length, so that nothing is padded."""
    import torch
    from tokenizers import Tokenizer

    device = "cuda" if torch.cuda.is_available() else "cpu"
    with _quiet_transformers() as transformers:
        model = _load_model(transformers, str(folder / option.encoder))
    model = model.to(device, torch.bfloat16 if option.bfloat16 else torch.float32)
    model = model.get_encoder() if model.config.is_encoder_decoder else model
    tokenizer = Tokenizer.from_file(str(folder / option.tokenizer))
    tokenizer.enable_truncation(ENCODER_TOKENS)
    for start in range(0, len(texts), 20_000):
        chunk = [text[: 40 * ENCODER_TOKENS] for text in texts[start : start + 20_000]]
        ids = [encoding.ids or [0] for encoding in tokenizer.encode_batch_fast(chunk)]
        lengths = np.array(list(map(len, ids)))
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for rows in np.array_split(alike, -(-len(alike) * length // 1024)):
                with torch.inference_mode():
                    inputs = torch.tensor([ids[row] for row in rows], device=device)
                    outputs = model(input_ids=inputs).last_hidden_state
                yield (start + rows).tolist(), outputs.float().mean(1).cpu().numpy()
