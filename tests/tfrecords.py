"""Writes small files in NAS-Bench-101's format, with made-up metrics."""

import base64
import itertools
import json
import struct
from functools import cache

import google_crc32c
import numpy as np

from nas_gym import ArgumentError
from nas_gym.nb101 import cell_hash

OPERATIONS = ("conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3")


@cache
def cells(max_vertices):
    """Every cell up to a size, as {hash: (matrix, operations)}."""
    found = {}
    for size in range(2, max_vertices + 1):
        for bits in itertools.product((0, 1), repeat=size * (size - 1) // 2):
            matrix = np.zeros((size, size), int)
            matrix[np.triu_indices(size, 1)] = bits
            if matrix[:-1].any(1).all() and matrix[:, 1:].any(0).all():
                for inner in itertools.product(OPERATIONS, repeat=size - 2):
                    operations = ["input", *inner, "output"]
                    try:
                        found.setdefault(cell_hash(matrix, operations), (matrix, operations))
                    except ArgumentError:
                        break
    return found


def outcome(key, matrix, operations, epochs, run):
    """Seconds, validation and test accuracy. More edges and more 3x3 convolutions are better."""
    quality = 0.01 * matrix.sum() + 0.03 * operations.count(OPERATIONS[0])
    validation = 0.6 + quality + int(key[:6], 16) / 2**24 / 100 + epochs / 1000 + run / 500
    return 10.0 * epochs + 50 * len(operations) + run, validation, validation - 0.0123456


def varint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def nested(field, body):
    return varint(field * 8 + 2) + varint(len(body)) + body


def doubles(*values, first=1):
    return b"".join(varint(f * 8 + 1) + struct.pack("<d", v) for f, v in enumerate(values, first))


def message(epochs, seconds, validation, test, parameters, extra=b""):
    start, halfway = (0, 0, 0.1, 0.11, 0.12), (epochs / 2, seconds / 2, 0.5, 0.51, 0.52)
    points = (start, halfway, (epochs, seconds, 0.99, validation, test))
    evaluations = b"".join(nested(1, doubles(*point) + extra) for point in points)
    return extra + evaluations + b"\x10" + varint(parameters) + doubles(seconds + 7, first=3)


def payload(key, matrix, operations, epochs, metrics):
    adjacency, text = "".join(map(str, np.ravel(matrix))), base64.encodebytes(metrics).decode()
    return json.dumps([key, epochs, adjacency, ",".join(operations), text]).encode()


def frame(data):
    def checked(part):
        crc = google_crc32c.value(part)
        return part + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return checked(struct.pack("<Q", len(data))) + checked(data)


def records(max_vertices, budgets=(12, 108)):
    """Framed records, with the cells and budgets shuffled and each cell's runs far apart."""
    entries = list(itertools.product(cells(max_vertices).items(), budgets))
    framed = []
    for run in range(3):
        for k in np.random.default_rng(run).permutation(len(entries)):
            (key, cell), epochs = entries[k]
            metrics = message(epochs, *outcome(key, *cell, epochs, run), 1000 * int(cell[0].sum()))
            framed.append(frame(payload(key, *cell, epochs, metrics)))
    return framed
