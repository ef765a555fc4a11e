"""What a space says of itself, its masks and its fidelity, and what a derived space keeps."""

import inspect
import itertools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from hypothesis import given
from hypothesis import strategies as st

from nas_gym import ArgumentError, Int
from nas_gym.derived import ExtendedSpace
from nas_gym.episodes.setup import set_up
from nas_gym.fidelity import FidelitySpace
from nas_gym.goals import Goal
from nas_gym.kernels import seed_streams
from nas_gym.levels import Fidelity
from nas_gym.objective import ENTRY_POINTS
from nas_gym.space import INVALID, UNDECIDED, Space
from nas_gym.task import LookupTask
from nas_gym.task_info import TaskInfo, task_info
from nas_gym.testing import check_scores, check_task


def of_choice(space, array, name):
    c = space.names.index(name)
    return array[space.offsets[c] : space.offsets[c + 1]].tolist()


def test_a_space_says_which_choices_are_ordered_and_which_share_values():
    choices = {
        "width": [64, 16, 32],
        "depth": [None, *range(13, 0, -1)],
        "heads": [None, 8, 2, 4],
        "pair": [1, 2],
        "mixed": [False, True, 2],
        "source": [64, 16, 32],
        "size": ["small", "medium", "large"],
        "units": Int(2, 10, step=2),
    }
    space = Space(choices, ordered={"source": False, "size": True})

    def named(mask):
        return set(itertools.compress(space.names, mask))

    assert named(space.ordered) == {"width", "depth", "heads", "size", "units"}
    assert named(space.numeric) == {"width", "depth", "source", "units"}
    assert named(space.is_range) == {"units"}
    assert space.families.tolist() == [0, 1, 2, 3, 4, 0, 6, 7]
    assert of_choice(space, space.positions, "width") == [1, 0, 0.5]
    assert of_choice(space, space.positions, "size") == [0, 0.5, 1]
    assert of_choice(space, space.ranks, "depth") == [*range(13, -1, -1)]
    assert of_choice(space, space.ranks, "heads") == [3, 2, 0, 1]
    with pytest.raises(ArgumentError, match="each name in ordered"):
        Space(choices, ordered={"widht": False})


@given(st.lists(st.integers(-99, 99), min_size=3, unique=True))
def test_numbers_are_ranked_however_they_are_listed(numbers):
    space = Space({"first": "ab", "x": numbers})
    assert [numbers[k] for k in of_choice(space, space.by_rank, "x")] == sorted(numbers)
    assert of_choice(space, space.ranks, "x") == list(map(sorted(numbers).index, numbers))


def test_every_space_says_which_architecture_and_how_long():
    rows = np.array([[1, 2, 0], [0, 1, 1]])
    plain = Space({"a": "xy", "b": "xyz", "c": "xy"})
    one = plain.fidelity
    assert (bool(one), len(one.levels), one.trained_for(rows[0])) == (False, 1, None)
    assert one.level(rows).tolist() == [0, 0]
    assert one.in_full(one.architectures(rows)) is rows
    assert plain.without_fidelity is plain

    curves = FidelitySpace(Space({"a": "xy", "b": "xyz"}), [4, 12, 36])
    three = curves.fidelity
    assert (three.level(rows).tolist(), three.trained_for([0, 1, 1])) == ([0, 1], 12)
    assert three.in_full(three.architectures(rows)).tolist() == [[1, 2, 2], [0, 1, 2]]
    key, in_full = curves.keys(np.array([[1, 2, 0], [1, 2, 2]])).tolist()
    assert three.key_at(three.architecture_key(key), three.full) == in_full
    assert Fidelity((1,))


class Budgeted(Space):
    """The indices add up to 3, 4 or 5, so neither all zeros nor most draws are valid."""

    def __init__(self):
        super().__init__({"a": "xy", "b": "wxyz", "c": "x", "d": "xyz", "e": "xy", "f": "vwxyz"})

    def identify(self, choices, rows, keys):
        super().identify(choices, rows & np.isin(choices.sum(1), (3, 4, 5)), keys)

    def possible(self, partial):
        least = partial.clip(0).sum(1, keepdims=True)
        most = np.where(partial == UNDECIDED, self.sizes - 1, partial).sum(1, keepdims=True)
        index = np.concatenate([np.arange(size) for size in self.sizes])
        highest = (self.sizes - 1).repeat(self.sizes)
        return (least + index <= 5) & (most - highest + index >= 3)


class Summed(LookupTask):
    metric_names = ("size",)

    def __init__(self, space):
        self.space = space

    def evaluate(self, choices, keys, streams, score, cost):
        score[:] = 1
        cost[:] = 1

    def metrics(self, choices):
        return choices[:, :1].astype(float)


def every_row(space):
    return np.array(list(itertools.product(*map(range, space.sizes))))


def sampled(space, count):
    choices = np.zeros((count, len(space.sizes)), np.int64)
    space.sample(seed_streams(range(count), "test"), np.ones(count, bool), choices)
    return choices


@pytest.mark.parametrize("curves", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        {"reduction": "sequence"},
        {"reduction": "tree"},
        {"reduction": "editor", "horizon": 3},
        {"reduction": "editor", "start": "zero", "stop_action": True},
    ],
)
def test_masked_episodes_reach_every_valid_architecture_and_no_other(arguments, curves):
    base = Budgeted()
    task = Summed(FidelitySpace(base, [1, 2]) if curves else base)
    envs = gym.make_vec(EnvSpec("Summed-v0", **ENTRY_POINTS), 512, task=task, **arguments)
    rng = np.random.default_rng(0)
    _, info = envs.reset(seed=0)
    reached = set()
    for step in range(200):
        mask = info["action_mask"]
        assert mask.any(1).all()
        obeyed = step % 10 > 0  # A masked action must do no harm either.
        *_, ended, _, info = envs.step((obeyed * mask + rng.random(mask.shape)).argmax(1))
        assert info["valid"][ended].all()
        reached |= set(base.keys(task.space.fidelity.architectures(info["choices"][ended])))
    assert reached == set(base.keys(every_row(base))) - {INVALID}


def test_whole_architectures_are_drawn_repaired_and_edited_within_the_masks():
    space = Budgeted()
    rows = every_row(space)
    valid = space.keys(rows) != INVALID
    assert set(space.keys(sampled(space, 20_000))) == set(space.keys(rows[valid]))

    repaired = rows.copy()
    chosen = np.arange(len(rows)) % 3 > 0
    space.repair(seed_streams(range(len(rows)), "test"), chosen, repaired)
    assert (space.keys(repaired[chosen]) != INVALID).all()
    assert np.array_equal(repaired[valid | ~chosen], rows[valid | ~chosen])

    edits = space.possible_edits(rows[valid])
    for c, size in enumerate(space.sizes):
        for index in range(size):
            edited = rows[valid]
            edited[:, c] = index
            assert np.array_equal(edits[:, space.offsets[c] + index], space.keys(edited) != INVALID)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.ones_like, "must end in a valid row"),
        (lambda mask: mask & (np.arange(mask.shape[1]) != mask.shape[1] - 1), "must not rule out"),
        (np.zeros_like, "a choice that has none"),
        (lambda mask: mask[:, 1:], "a column for each value"),
    ],
)
def test_masks_that_disagree_with_identify_are_caught(spoil, message):
    class Spoilt(Budgeted):
        def possible(self, partial):
            return spoil(super().possible(partial))

    with pytest.raises(AssertionError, match=message):
        check_scores(Summed(Spoilt()))


def test_right_masks_pass_the_check():
    check_task(Summed(Budgeted()))


class Able(Space):
    """It differs from a plain space in every ability. The value 1 of `b` stands for 2."""

    snaps = True

    def __init__(self):
        choices = {"a": [3, 1, 2], "b": [3, 1, 2], "c": Int(1, 3), "d": "xy"}
        super().__init__(choices, {"d": {"a": [1]}}, lambda c: c != 2, ordered={"b": False})

    def possible(self, partial):
        return super().possible(partial) & (np.arange(11) != 7)

    def snap(self, choices, rows):
        choices[rows & (choices[:, 1] == 1), 1] = 2

    def listed(self):
        return every_row(self)[self.keys(every_row(self)) != INVALID]

    def features(self, choices):
        return [choices.sum(1, keepdims=True)]

    def graph(self, choices):
        return {"operations": choices / 2}

    def paths(self, choices):
        return choices[:, ::-1]


def within_limit(space):
    return set_up(Summed(space), known="size", limit="size<9").space


DERIVED = {
    "limit": within_limit,
    "fidelity": lambda space: FidelitySpace(space, [3, 1, 2]),
    "both": lambda space: within_limit(FidelitySpace(space, [1, 2])),
    "data sets": lambda space: ExtendedSpace(space, "dataset", "pq"),
}
PUBLIC = [name for name in dir(Able()) if name[0] != "_"]


def ability(space, name):
    """Use a member with arguments that follow from its signature. Return all that it gave."""
    member = getattr(space, name)
    if not inspect.ismethod(member):
        return member
    choices = np.zeros((4, len(space.sizes)), np.int64)
    choices[:, :4] = [[0, 1, 0, 1], [1, 2, 2, 1], [0, 1, 0, 0], [2, 0, 1, 1]]
    arguments = {
        "choices": choices,
        "partial": np.where(choices == 1, UNDECIDED, choices),
        "rows": np.ones(4, bool),
        "keys": np.zeros(4, np.int64),
        "streams": seed_streams(range(4), "test"),
        "values": {"a": 1, "b": 2, "c": 3, "d": "y"},
    }
    parameters = inspect.signature(getattr(Space, name)).parameters
    if "choices" in parameters and "Sequence" in str(parameters["choices"].annotation):
        arguments["choices"] = choices[3].tolist()
    used = {key: arguments[key] for key in parameters if key != "self"}
    result = member(*used.values())
    return used.get("keys", used.get("choices")) if result is None else result


def assert_extends(derived, base):
    """A derived space's answer is its base's, and perhaps more for one more choice."""
    if isinstance(base, dict):
        assert list(derived)[: len(base)] == list(base)
        assert_extends(list(derived.values()), list(base.values()))
    elif isinstance(base, list | tuple):
        for own, theirs in zip(derived[: len(base)], base, strict=True):
            assert_extends(own, theirs)
    elif not isinstance(base, np.ndarray):
        assert derived == base
    elif base.ndim == 1 and base.max() > 2**32:  # Keys may differ, but must say the same.
        assert np.array_equal(derived == INVALID, base == INVALID)
        assert np.array_equal(derived[:, None] == derived, base[:, None] == base)
    else:
        assert np.array_equal(derived[..., : base.shape[-1]], base)


@pytest.mark.parametrize("kind", DERIVED)
def test_a_derived_space_keeps_every_ability_of_its_base(kind):
    base = Able()
    derived = DERIVED[kind](base)
    for name in set(PUBLIC) - {"fidelity", "without_fidelity", "sample"}:
        try:
            assert_extends(ability(derived, name), ability(base, name))
        except AssertionError as error:
            raise AssertionError(f"{name} differs from the base's") from error
    # Under a limit, samples come from the list.
    assert {tuple(row[:4]) for row in sampled(derived, 999)} == set(map(tuple, sampled(base, 999)))
    assert bool(derived.fidelity) == (kind in ("fidelity", "both"))
    assert len(derived.without_fidelity.sizes) == len(derived.sizes) - bool(derived.fidelity)
    assert derived.families[4:].tolist() in ([], [4])


def test_a_record_has_the_fidelity_of_its_space_after_it_was_stored():
    task = Summed(FidelitySpace(Space({"a": "xy"}), [4, 12], carries_on=False))
    about = task_info(task, Goal())
    for read in (TaskInfo.from_stored(about.stored()), pickle.loads(pickle.dumps(about))):
        assert read.fidelity == task.space.fidelity == set_up(task).goal.fidelity
