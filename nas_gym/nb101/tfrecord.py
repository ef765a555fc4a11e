"""A streaming reader for NAS-Bench-101's TFRecord files.

A record is: length (u64), its masked CRC32C, payload, its masked CRC32C. A payload is the JSON list
`[hash, epochs, adjacency, operations, metrics]`, where `metrics` is a protocol buffer in base64.
The reader is compiled because Python's JSON and base64 calls take too long on a million records.
"""

import string
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nas_gym.errors import DataError
from nas_gym.kernels.jit import Array, inner, kernel
from nas_gym.nb101.cell import METRICS

MAX_PAYLOAD = 1 << 16
_CHUNK = 1 << 22
_BATCH = 11_000

_MORE, _BAD_LENGTH, _TOO_LONG, _BAD_PAYLOAD, _NOT_A_CELL = range(5)
_FAULTS = {
    _BAD_LENGTH: "is corrupted: the length of {record} fails its checksum",
    _BAD_PAYLOAD: "is corrupted: {record} fails its checksum",
    _TOO_LONG: "is not NAS-Bench-101: {record} is longer than 64 kB",
    _NOT_A_CELL: "is not NAS-Bench-101: {record} is not [hash, epochs, adjacency, operations, metrics]",  # noqa: E501
}
_LOOKALIKES = {
    b"<": "an HTML or XML page",
    b"\x1f\x8b": "a gzip archive, which must be unpacked first",
    b"PK": "a zip archive, which must be unpacked first",
    b"version https://git-lfs": "a Git LFS pointer",
}
_TEXT = np.dtype([("hash", "S32"), ("adjacency", "S49"), ("operations", "S96")])
_HASH, _ADJACENCY, _OPERATIONS = (_TEXT[k].itemsize for k in range(3))  # The longest of each.
_QUOTE, _BACKSLASH, _NEWLINE_LETTER, _PADDING, _ZERO = b'"\\n=0'


@dataclass(frozen=True)
class Batch:
    """Consecutive records."""

    text: Array  # Fields "hash", "adjacency" and "operations", as bytes.
    epochs: Array
    parameters: Array
    metrics: Array  # A column per name in METRICS.
    size: int  # Bytes of the file that the records take.


def read_batches(path: Path) -> Iterator[Batch]:
    """Check and parse the file, one batch ahead of the caller."""
    with closing(_batches(path)) as batches, ThreadPoolExecutor(1) as pool:
        ahead = pool.submit(next, batches, None)
        while batch := ahead.result():
            ahead = pool.submit(next, batches, None)
            yield batch


def _batches(path: Path) -> Generator[Batch, None, None]:
    tables = (_crc_table(), _base64_table(), np.zeros(MAX_PAYLOAD + 16, np.uint8))
    buffer = np.zeros(_CHUNK, np.uint8)
    filled = records = offset = 0
    with path.open("rb") as file:
        while True:
            filled += file.readinto(buffer[filled:].data)
            text = np.zeros(_BATCH, _TEXT)
            numbers = np.zeros((_BATCH, 2), np.int64)
            metrics = np.zeros((_BATCH, len(METRICS)))
            outputs = (text.view(np.uint8).reshape(_BATCH, -1), numbers, metrics.view(np.int64))
            count, used, fault = _parse(buffer[:filled], *tables, *outputs)
            records = records + count
            offset = offset + used
            if not records and (fault == _BAD_LENGTH or filled < 12):
                raise _wrong_kind(path, buffer[:filled].tobytes())
            if fault != _MORE:
                record = f"record {records + 1:,} (at byte {offset:,})"
                raise DataError(f"{path} {_FAULTS[fault].format(record=record)}")
            if not count:
                break
            yield Batch(text[:count], numbers[:count, 0], numbers[:count, 1], metrics[:count], used)
            buffer[: filled - used] = buffer[used:filled]
            filled -= used
    if filled:
        raise DataError(f"{path} is truncated: it ends inside record {records + 1:,}")


def _wrong_kind(path: Path, start: bytes) -> DataError:
    if not start:
        return DataError(f"{path} is empty")
    for signature, kind in _LOOKALIKES.items():
        if start.lstrip().startswith(signature):
            return DataError(f"{path} is not a TFRecord file: it looks like {kind}")
    return DataError(f"{path} is not a TFRecord file, or is corrupted or truncated at its start")


def _crc_table() -> Array:
    """Row k holds the CRC32C remainder of each byte followed by k zero bytes."""
    remainders = np.arange(256)
    table = []
    for _ in range(8):
        for _ in range(8):
            remainders = (remainders >> 1) ^ (remainders & 1) * 0x82F63B78
        table.append(remainders)
    return np.array(table, np.uint32)


def _base64_table() -> Array:
    table = np.full(256, -1, np.int8)
    alphabet = string.ascii_uppercase + string.ascii_lowercase + string.digits + "+/"
    table[list(alphabet.encode())] = np.arange(64)
    return table


@inner
def _little_endian(data: Array) -> int:
    value = 0
    for k in range(len(data)):
        value |= np.int64(data[k]) << 8 * k  # type: ignore[assignment]
    return value


@inner
def _masked_crc(data: Array, table: Array) -> int:
    crc = 0xFFFFFFFF
    whole = len(data) // 8 * 8
    for block in range(whole // 8):
        before = crc
        crc = 0
        for k in range(8):
            crc ^= table[7 - k, (before >> 8 * k ^ data[8 * block + k]) & 255]
    for k in range(whole, len(data)):
        crc = table[0, (crc ^ data[k]) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return (crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF


@partial(kernel, nogil=True)
def _parse(
    data: Array,
    crc_table: Array,
    base64_table: Array,
    scratch: Array,
    text: Array,
    numbers: Array,
    metrics: Array,
) -> tuple[int, int, int]:
    """Parse whole records until the outputs are full. Returns their count, size and any fault."""
    count = 0
    start = 0
    fault = _MORE
    for row in range(len(text)):
        count = row
        if start + 12 > len(data):
            break
        header = data[start : start + 8]
        if _masked_crc(header, crc_table) != _little_endian(data[start + 8 : start + 12]):
            fault = _BAD_LENGTH
            break
        length = _little_endian(header)
        if not 0 <= length <= MAX_PAYLOAD:
            fault = _TOO_LONG
            break
        end = start + 12 + length
        if end + 4 > len(data):
            break
        payload = data[start + 12 : end]
        if _masked_crc(payload, crc_table) != _little_endian(data[end : end + 4]):
            fault = _BAD_PAYLOAD
            break
        size = _split(payload, base64_table, text[row], numbers[row], scratch)
        if size < 0 or not _read_message(scratch, size, numbers[row], metrics[row]):
            fault = _NOT_A_CELL
            break
        count = row + 1
        start = end + 4
    return count, start, fault


@inner
def _split(payload: Array, base64_table: Array, text: Array, numbers: Array, message: Array) -> int:
    """Copy out the text fields and the epochs, and decode the metrics. Returns their size or -1."""
    offset = 0
    for width in (_HASH, _ADJACENCY, _OPERATIONS, 0):
        opening = _before_quote(payload)
        for k in range(opening):
            digit = np.int64(payload[k]) - _ZERO
            if 0 <= digit <= 9:
                if offset != _HASH or numbers[0] > 10**6:
                    return -1
                numbers[0] = 10 * numbers[0] + digit
        payload = payload[opening + 1 :]
        if width:
            length = _before_quote(payload)
            if length > width:
                return -1
            field = text[offset : offset + length]
            for k in range(length):
                field[k] = payload[k]
            payload = payload[length + 1 :]
            offset = offset + width

    size = 0
    bits = 0
    held = 0
    previous = 0
    for k in range(len(payload)):
        letter = payload[k]
        value = base64_table[letter]
        if value < 0:
            if letter == _QUOTE:
                return size if numbers[0] else -1
            if letter != _BACKSLASH and letter != _PADDING:
                return -1
        elif previous != _BACKSLASH or letter != _NEWLINE_LETTER:
            bits = bits << 6 | value
            held = held + 6
            if held >= 8:
                held -= 8
                message[size] = bits >> held & 255
                size += 1
        previous = letter
    return -1


@inner
def _before_quote(data: Array) -> int:
    for k in range(len(data)):
        if data[k] == _QUOTE:
            return k
    return len(data)


@inner
def _varint(data: Array, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 64, 7):
        value |= int(data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            break
    return value, at


@inner
def _read_message(data: Array, size: int, numbers: Array, metrics: Array) -> bool:
    """Read a ModelMetrics message, skipping unknown fields. `metrics` takes the doubles' bits.

    Its fields: 1 an evaluation (three times), 2 trainable parameters, 3 total time. An evaluation
    has the doubles 1 epoch, 2 training time, and 3 train, 4 validation and 5 test accuracy.
    """
    at = size * 0
    evaluation_end = 0
    evaluations = 0
    while at < size:
        nested = at < evaluation_end
        tag, at = _varint(data, at)
        field = tag >> 3
        wire_type = tag & 7
        if at >= size:
            return False
        if wire_type == 0:
            value, at = _varint(data, at)
            if field == 2 and not nested:
                numbers[1] = value
        elif wire_type == 1:
            bits = _little_endian(data[at : at + 8])
            at += 8
            if nested and 1 <= field <= 5:
                metrics[5 * (evaluations - 1) + field - 1] = bits
            elif field == 3 and not nested:
                metrics[15] = bits
        elif wire_type == 2:
            length, at = _varint(data, at)
            if not 0 <= length <= size - at:
                return False
            if field == 1 and not nested:
                evaluations = evaluations + 1
                evaluation_end = at + length
            else:
                at += length
        elif wire_type == 5:
            at += 4
        else:
            return False
        if evaluations > 3 or (nested and at > evaluation_end):
            return False
    return at == size and evaluations == 3
