"""NAS-Bench-Graph (Qin et al., 2022), through its makers' package, which has no training times."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import nas_bench_graph
import numpy as np

from nas_gym import checks
from nas_gym.data.arrays import Mapped, built_once, digest, save_array
from nas_gym.data.downloads import home
from nas_gym.kernels.jit import Array, kernel
from nas_gym.listed import ListedSpace, ListedTask, Runs, index_encodings, summarise
from nas_gym.pictures import INK, PALETTE, SIZE, canvas, font

DATASETS = (
    *("cora", "citeseer", "pubmed", "cs", "physics"),
    *("photo", "computers", "arxiv", "proteins"),
)
NODES = 4


def _choices(dataset: str) -> dict[str, Sequence[Any]]:
    """Node 1 reads the input, which is 0. Each later node reads the input or an earlier node."""
    package = nas_bench_graph
    operations = package.gnn_list_proteins if dataset == "proteins" else package.gnn_list
    links = {f"input_{node}": range(node) for node in range(2, NODES + 1)}
    return {**links, **{f"op_{node}": tuple(operations) for node in range(1, NODES + 1)}}


def _graph(values: Sequence[Any]) -> tuple[list[int], list[str]]:
    """Return what each node reads, and its operation."""
    return [0, *values[: NODES - 1]], list(values[NODES - 1 :])


@cache
def _official_hashes(choices: tuple[Sequence[Any], ...]) -> Array:
    """Return, for every encoding in order, the key under which the package's rules file it."""
    operations = choices[-1]

    @cache
    def of_links(links: tuple[int, ...]) -> Array:
        each = itertools.product(operations, repeat=NODES)
        hashes = [nas_bench_graph.Arch(list(links), list(own)).valid_hash() for own in each]
        return np.reshape(hashes, (len(operations),) * NODES)

    found = []
    for links in itertools.product([0], *choices[: NODES - 1]):
        # The package first renumbers the nodes, which leaves 9 of the 24 patterns of links.
        regular = nas_bench_graph.Arch(list(links), list(range(NODES))).regularize()
        found.append(of_links(tuple(regular.link)).transpose(np.argsort(regular.ops)))
    return np.ravel(found)


class GraphSpace(ListedSpace):
    def features(self, choices: Array) -> list[Array]:
        """Counts, with skips left out: of operations; of each at each depth, and at the output;
        of each pair in a row; and of the outputs at each depth."""
        kinds = int(self.sizes[-1])
        widths = (kinds, (NODES + 1) * kinds, kinds, kinds * kinds, 2 * (NODES + 1))
        groups = [np.zeros((len(choices), width), np.float32) for width in widths]
        work = np.zeros((2, NODES + 1), np.int64)
        _count(self.canonical(choices), self.values[-1].index("skip"), work, *groups)
        return groups


@kernel
def _count(
    choices: Array,
    skip: int,
    work: Array,
    operations: Array,
    placed: Array,
    ends: Array,
    pairs: Array,
    depths: Array,
) -> None:
    kinds = operations.shape[1]
    depth = work[0]
    last = work[1]  # Each node's latest operation but a skip.
    last[0] = skip
    for row in range(len(choices)):
        for node in range(1, NODES + 1):
            source = choices[row, node - 2] if node > 1 else 0
            operation = choices[row, NODES - 2 + node]
            depth[node] = depth[source]
            last[node] = last[source]
            if operation != skip:
                depth[node] += 1
                last[node] = operation
                operations[row, operation] += 1
                placed[row, depth[node] * kinds + operation] += 1
                pairs[row, last[source] * kinds + operation] += 1
                depths[row, NODES + 1 + depth[node]] += 1
            leaf = True
            for link in range(NODES - 1):
                leaf &= choices[row, link] != node
            ends[row, last[node]] += leaf
            depths[row, depth[node]] += leaf


class GraphTask(ListedTask):
    name = "graph"
    search_settings = ("package",)
    dataset_names = DATASETS
    metric_names = ("parameters", "latency")

    def __init__(self, dataset: str = "cora") -> None:
        choices = _choices(checks.one_of("dataset", dataset, DATASETS))
        release = version("nas-bench-graph")

        def fill(folder: Path) -> None:
            bench = nas_bench_graph.light_read(dataset)  # A file of the package itself.
            hashes = _official_hashes(tuple(choices.values()))
            listed = sorted(bench)
            known = np.isin(hashes, listed)  # The graph of four skips is not.
            encodings = np.indices(tuple(map(len, choices.values()))).reshape(len(choices), -1).T
            used, owners = np.unique(hashes[known], return_inverse=True)
            score, test, millions, latency = (
                np.array([bench[key][field] for key in used.tolist()], float)
                for field in ("valid_perf", "perf", "para", "latency")
            )
            cost = np.ones(len(used))
            metrics = [(millions * 1e6).round(), latency]
            arrays = summarise(Runs(np.arange(len(used)), score, cost, test, metrics), 1, False)
            checksum = digest(np.stack([score, cost, test], 1).tobytes().hex())
            arrays |= index_encodings(encodings[known], owners) | {"checksum": np.array([checksum])}
            for name, array in arrays.items():
                save_array(folder, name, array)

        arrays = Mapped(built_once(home() / "graph-format-2" / f"{dataset}-{release}", fill))
        labels = {name: False for name in choices if name.startswith("input_")}
        self.set_results(GraphSpace(choices, arrays, ordered=labels), arrays)
        self.title = f"NBGraph {dataset}"
        checksum = arrays["checksum"].item()
        self.protocol = {"dataset": dataset, "checksum": checksum, "package": release}

    @classmethod
    def choices_of(cls, protocol: Mapping[str, Any]) -> Mapping[str, Sequence[Any]]:
        return _choices(protocol["dataset"])

    @classmethod
    def label(cls, name: str, protocol: Mapping[str, Any]) -> str:
        score = "ROC-AUC" if protocol["dataset"] == "proteins" else "accuracy (0 to 1)"
        return score if name == "score" else name

    @classmethod
    def describe(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> str:
        links, operations = _graph(list(cls.shown(choices, protocol).values()))
        names = ["input", *(f"x{node}" for node in range(1, NODES + 1))]
        lines = [f"{names[k + 1]} = {operations[k]}({names[links[k]]})" for k in range(NODES)]
        leaves = [names[node] for node in range(1, NODES + 1) if node not in links]
        return "\n".join([*lines, f"output reads {', '.join(leaves)}"])

    @classmethod
    def draw(cls, choices: Sequence[int], protocol: Mapping[str, Any]) -> Array:
        """Draw a tree from the input, whose leaves all feed the output."""
        links, operations = _graph(list(cls.shown(choices, protocol).values()))
        depths = [0]
        leaves = [node for node in range(1, NODES + 1) if node not in links]
        for link in links:
            depths.append(depths[link] + 1)

        def below(node: int) -> list[int]:
            children = [k + 1 for k, link in enumerate(links) if link == node]
            return [leaf for child in children for leaf in below(child)] or [node]

        def spot(node: int, depth: int) -> tuple[float, float]:
            height = np.mean([below(0).index(leaf) + 0.5 for leaf in below(node)]) / len(leaves)
            return 40 + depth * (SIZE[0] - 80) / (max(depths) + 1), SIZE[1] * float(height)

        spots = [*map(spot, range(NODES + 1), depths), spot(0, max(depths) + 1)]
        image, pen = canvas()
        for node, link in enumerate(links, 1):
            pen.line([spots[link], spots[node]], INK, 2)
        for leaf in leaves:
            pen.line([spots[leaf], spot(leaf, max(depths)), spots[-1]], INK, 2)
        for (x, y), label in zip(spots, ["input", *operations, "output"], strict=True):
            fill = "white" if label in ("input", "output", "skip") else PALETTE[0]
            pen.rounded_rectangle((x - 30, y - 17, x + 30, y + 17), 8, fill, INK)
            pen.text((x, y), label, INK, font(14), "mm")
        return np.array(image)
