"""Which of a search's trials keep their checkpoints."""

import bisect
from collections import defaultdict
from pathlib import Path

from nas_gym.trial_folders import has_checkpoint, remove_checkpoints

KEPT = 20  # Besides the winner's and the latest.


class KeptCheckpoints:
    """Those are kept that rank best among the results at their own fidelity, since an agent is
    likeliest to take those up. Without its checkpoint, a trial can still go on from its start."""

    def __init__(self) -> None:
        self._gains: dict[int, list[float]] = defaultdict(list)  # By level, in ascending order.
        self._results: dict[Path, tuple[int, float]] = {}  # By folder, the highest level's.
        self._new: list[Path] = []
        self._kept: dict[Path, None] = {}

    def add(self, folder: Path, level: int, gain: float) -> None:
        """Note a result, whose gain is -inf if it failed. No file is touched."""
        bisect.insort(self._gains[level], gain)
        self._results[folder] = max((level, gain), self._results.get(folder, (level, gain)))
        self._new.append(folder)

    def prune(self, winners_folder: Path | None) -> None:
        """Delete the others. The latest stays, since the agent may carry it on at once."""
        self._kept |= dict.fromkeys(filter(has_checkpoint, self._new))
        spared = [winners_folder, *self._new[-1:]]
        self._new = []
        others = [folder for folder in self._kept if folder not in spared]
        for folder in sorted(others, key=self._standing)[:-KEPT]:
            del self._kept[folder]
            remove_checkpoints(folder)

    def _standing(self, folder: Path) -> float:
        level, gain = self._results[folder]
        gains = self._gains[level]
        return bisect.bisect_right(gains, gain) / len(gains)
