"""A policy for MaskablePPO in the editor of LearnToSearch-v1.

One small network scores each trial as a parent, and another each edit. An edit is scored from
summaries of the trials that had its value, and of those that had the value which it replaces.
Most of an observation is padding, so only the trials and edits that are present are scored.
"""

from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from nas_gym.errors import ArgumentError
from nas_gym.meta.curves import STAGES, TRAINING_FEATURES, WIDTH, Curves
from nas_gym.meta.edits import FIRST_EDIT, FIRST_PARENT, UNIFORM
from nas_gym.meta.history import MAX_CHOICES, MAX_EDITS, SEARCH_FEATURES, History
from nas_gym.meta.sb3_distribution import SparseCategorical

_FIRST_FINAL = FIRST_EDIT + MAX_EDITS
_ACTIONS = _FIRST_FINAL + MAX_EDITS
_DRAFTING = SEARCH_FEATURES.index("drafting")
_RANGE_BINS = 8  # The values of a range are pooled in so many equal parts.
_SUMMARIES = 5  # Of a pool of trials.
_SEARCH_INPUTS = len(SEARCH_FEATURES) + 4
_PARENT_INPUTS = _SEARCH_INPUTS + 4
_EDIT_INPUTS = len(SEARCH_FEATURES) + 2 * _SUMMARIES + 9
_TRAINING_INPUTS = len(TRAINING_FEATURES) + 4
_FIDELITY_INPUTS = _TRAINING_INPUTS + 4
_GAIN = 4  # Inputs vary by a quarter or so, and a good policy's logits by several units.


class _Seen(NamedTuple):
    """A `History` as tensors, and the `Curves` if there are any."""

    choices: Tensor
    edits: Tensor
    trials: Tensor
    architectures: Tensor
    draft: Tensor
    search: Tensor
    curves: Tensor | None = None
    trainings: Tensor | None = None


def _search_inputs(seen: _Seen) -> Tensor:
    """Describe each search as a whole: its progress, its scores' spread and its space's size."""
    made, _, _, score, *_ = seen.trials.unbind(2)
    present, _, by_steps, *_ = seen.choices.unbind(2)
    trials = made.sum(1).clamp(min=1)
    summaries = [
        score.sum(1) / trials,
        score.pow(3).sum(1) / trials,
        present.sum(1) / MAX_CHOICES,
        by_steps.sum(1) / MAX_CHOICES,
    ]
    return torch.cat([seen.search, torch.stack(summaries, 1)], 1)


def _parent_inputs(trials: Tensor, search: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the row and index of each trial that has been made, and its inputs."""
    rows, indices = trials[..., 0].nonzero(as_tuple=True)
    _, _, rank, score, children, _ = trials[rows, indices].unbind(1)
    position = rank * trials[..., 0].sum(1)[rows]  # The best trial has 0.5.
    own = torch.stack([rank, score, children, 1 / (position + 0.5)], 1)
    return rows, indices, torch.cat([own, search[rows]], 1)


def _training_inputs(curves: Tensor, trainings: Tensor) -> Tensor:
    """Describe each trial's training: how far it has come, how it ranks, and what it has gained."""
    reached, score, _ = curves.unflatten(-1, (STAGES, -1)).unbind(-1)
    fidelity, _, rank, _ = trainings.unbind(-1)
    gain = score.amax(-1) - score.masked_fill(reached == 0, 1).amin(-1)
    own = [fidelity.sqrt(), (1 - rank) ** 16, reached[..., -1], gain.clamp(min=0)]
    return torch.cat([trainings, torch.stack(own, -1)], -1)


def _fidelity_inputs(seen: _Seen, rows: Tensor, edits: Tensor) -> Tensor:
    """Say how the parent has trained, and what each edit would make of the draft's fidelity."""
    assert seen.curves is not None and seen.trainings is not None
    every_row = torch.arange(len(seen.search), device=rows.device)
    parents = (every_row, seen.trials[..., -1].argmax(1))
    parent = _training_inputs(seen.curves[parents], seen.trainings[parents])
    choice, new = seen.edits[rows, edits].unbind(1)
    count = seen.choices[..., 0].sum(1)
    is_fidelity = (choice * WIDTH).round() == count[rows]
    old, was_edited = seen.draft[every_row, count.long() - 1].unbind(1)
    is_new = (seen.draft[..., 1].sum(1) > was_edited)[rows]
    fidelity = torch.where(is_fidelity, new, old[rows])
    own = [is_fidelity, is_new, fidelity.sqrt(), fidelity.sqrt() - old[rows].sqrt()]
    return torch.cat([parent[rows], torch.stack(own, 1)], 1)


def _trial_weights(seen: _Seen) -> Tensor:
    """Return what each trial adds to the pools of its values."""
    made, _, rank, score, _, is_parent = seen.trials.unbind(2)
    differences = (seen.architectures - seen.draft[:, None, :, 0]).abs().sign().sum(2)
    near = 0.5**differences * (1 - is_parent)
    gain = score - (score * is_parent).sum(1, keepdim=True)
    weights = [made, 0.5 - rank, (1 - rank).square().square().square(), near, near * gain]
    return made[:, None] * torch.stack(weights, 1)


def _summaries(pools: Tensor) -> Tensor:
    """Turn sums of `_trial_weights` into bounded counts, and means that shrink towards 0."""
    count, quality, elite, near, gain = pools.unbind(1)
    summaries = [
        count / (count + 2),
        2 * quality / (count + 1),
        elite / (elite + 1),
        near / (near + 0.5),
        2 * gain / (near + 0.25),
    ]
    return torch.stack(summaries, 1)


def _edit_inputs(seen: _Seen, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the row and index of each edit that is present, and its inputs."""
    rows, indices = seen.edits[..., 0].nonzero(as_tuple=True)
    choice, new = seen.edits[rows, indices].unbind(1)
    choice = (choice * width).round().long() - 1
    old, edited = seen.draft[rows, choice].unbind(1)
    _, ordered, by_steps, family, share = seen.choices.unbind(2)

    # A list has a bin for each value. Bin 0 is for trials in which the choice was inactive.
    bins = torch.where(by_steps + (share == 0) > 0, _RANGE_BINS, (1 / share).round())
    new_bin = _bin(new, bins[rows, choice])
    old_bin = _bin(old, bins[rows, choice])
    weights = _trial_weights(seen)
    trial_bins = _bin(seen.architectures, bins[:, None])[:, None].expand(-1, _SUMMARIES, -1, -1)
    pools = weights.new_zeros(len(weights), _SUMMARIES, int(bins.max()) + 1, bins.shape[1])
    pools.scatter_add_(2, trial_bins, weights[..., None].expand_as(trial_bins))

    # Choices of one family share their values, as a cell's operations do.
    related = (family[:, None] == family[..., None]).float()
    family_quality = pools[:, 1] @ related / (pools[:, 0] @ related + 1)
    elite = weights[:, 2:3]
    centre = (elite @ seen.architectures / elite.sum(2, keepdim=True))[rows, 0, choice]
    is_ordered = ordered[rows, choice]
    own = [
        2 * family_quality[rows, new_bin, choice],
        2 * family_quality[rows, old_bin, choice],
        is_ordered * (new - old).abs().sqrt(),
        is_ordered * ((old - centre).abs() - (new - centre).abs()),
        is_ordered * (2 * new - 1 - share[rows, choice]).abs(),
        is_ordered,
        by_steps[rows, choice],
        share[rows, choice],
        edited,
    ]
    inputs = [
        _summaries(pools[rows, :, new_bin, choice]),
        _summaries(pools[rows, :, old_bin, choice]),
        torch.stack(own, 1),
        seen.search[rows],
    ]
    return rows, indices, torch.cat(inputs, 1)


def _bin(values: Tensor, bins: Tensor) -> Tensor:
    return (values * bins + 0.999).long()  # Rounds up, unless it is over by a rounding error.


def _trimmed(seen: _Seen, rows: Tensor) -> _Seen:
    """Return those rows, without the trials and choices that none of them has."""
    trials = int(seen.trials[rows, :, 0].sum(1).max())
    choices = int(seen.choices[rows, :, 0].sum(1).max())
    return _Seen(
        choices=seen.choices[rows, :choices],
        edits=seen.edits.index_select(0, rows),
        trials=seen.trials[:, :trials].index_select(0, rows),
        architectures=seen.architectures[:, :trials, :choices].index_select(0, rows),
        draft=seen.draft[rows, :choices],
        search=seen.search[rows],
    )


class _Unflattened(BaseFeaturesExtractor):
    """Hands on the observation's arrays, which the usual extractor would flatten."""

    def __init__(self, observation_space: spaces.Dict) -> None:
        super().__init__(observation_space, spaces.flatdim(observation_space))

    def forward(self, observations: dict[str, Tensor]) -> _Seen:
        if (observations["choices"][:, 0, 0] != 1).any():  # Every space has a first choice.
            raise ArgumentError(
                "EditorPolicy reads indices from the observation, so that must not be rescaled: "
                "give VecNormalize norm_obs=False"
            )
        return _Seen(**observations)


class _Networks(nn.Module):
    """The actor's output is the logits themselves. The critic sees the search as a whole."""

    def __init__(
        self, actor: list[int], critic: list[int], activation: type[nn.Module], has_curves: bool
    ) -> None:
        super().__init__()
        self.latent_dim_pi = 1  # For the usual action layer, which is then removed.
        self.latent_dim_vf = critic[-1] if critic else _SEARCH_INPUTS
        self.uniform = nn.Sequential(*create_mlp(_SEARCH_INPUTS, 1, actor, activation))
        parent_inputs = _PARENT_INPUTS + has_curves * _TRAINING_INPUTS
        edit_inputs = _EDIT_INPUTS + has_curves * _FIDELITY_INPUTS
        self.parent = nn.Sequential(*create_mlp(parent_inputs, 1, actor, activation))
        self.edit = nn.Sequential(*create_mlp(edit_inputs, 2, actor, activation))
        self.critic = nn.Sequential(*create_mlp(_SEARCH_INPUTS, 0, critic, activation))

    def start_uniform(self) -> None:
        for head in (self.uniform, self.parent, self.edit):
            for parameter in head[-1].parameters():
                nn.init.zeros_(parameter)

    def forward(self, seen: _Seen) -> tuple[Tensor, Tensor]:
        search = _search_inputs(seen)
        return self._logits(seen, search), self.critic(search)

    def forward_actor(self, seen: _Seen) -> Tensor:
        return self._logits(seen, _search_inputs(seen))

    def forward_critic(self, seen: _Seen) -> Tensor:
        latent: Tensor = self.critic(_search_inputs(seen))
        return latent

    def _logits(self, seen: _Seen, search: Tensor) -> Tensor:
        every_row = torch.arange(len(search), device=search.device)
        is_drafting = seen.search[:, _DRAFTING] > 0
        places = [every_row * _ACTIONS + UNIFORM]  # In the flattened logits.
        scores = [self.uniform(search)[:, 0]]

        choosing = every_row[~is_drafting]
        if len(choosing):
            rows, trials, inputs = _parent_inputs(seen.trials[choosing], search[choosing])
            if seen.curves is not None and seen.trainings is not None:
                at = (choosing[rows], trials)
                more = _training_inputs(seen.curves[at], seen.trainings[at])
                inputs = torch.cat([inputs, more], 1)
            places.append(choosing[rows] * _ACTIONS + FIRST_PARENT + trials)
            scores.append(self.parent(inputs)[:, 0])

        drafting = every_row[is_drafting]
        if len(drafting):
            rows, edits, inputs = _edit_inputs(_trimmed(seen, drafting), seen.choices.shape[1])
            if seen.curves is not None:
                inputs = torch.cat([inputs, _fidelity_inputs(seen, drafting[rows], edits)], 1)
            place = drafting[rows] * _ACTIONS + edits
            places += [place + FIRST_EDIT, place + _FIRST_FINAL]
            quality, going_on = self.edit(inputs).unbind(1)
            scores += [quality + going_on, quality]

        logits = search.new_zeros(len(search) * _ACTIONS)
        logits[torch.cat(places)] = _GAIN * torch.cat(scores)
        return logits.view(-1, _ACTIONS)


class EditorPolicy(MaskableActorCriticPolicy):
    """Small networks score every parent and every edit, so that one policy serves all spaces.

        envs = SearchVecEnv(gymnasium.make_vec("LearnToSearch-v1", 128, reduction="editor"))
        MaskablePPO(EditorPolicy, envs)

    It needs sb3-contrib. Before training, all allowed actions are equally likely.

    Args:
        observation_space: That of LearnToSearch-v1's editor. MaskablePPO passes it.
        action_space: Likewise.
        lr_schedule: Likewise.
        net_arch: The hidden layers of each network, by default [32, 32]. In a dictionary, "pi" is
            for those that score actions, and "vf" for the critic. Give it in `policy_kwargs`.
        activation_fn: What follows each hidden layer.
        **named: The further arguments of a `MaskableActorCriticPolicy`, but no features extractor.
    """

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        net_arch: list[int] | dict[str, list[int]] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        **named: Any,
    ) -> None:
        if not _is_the_editors(observation_space) or action_space != spaces.Discrete(_ACTIONS):
            raise ArgumentError(
                "EditorPolicy needs LearnToSearch-v1 with reduction='editor', and no wrapper that "
                "changes its spaces"
            )
        if named.setdefault("features_extractor_class", _Unflattened) is not _Unflattened:
            raise ArgumentError("EditorPolicy takes no features_extractor_class: set net_arch")
        if net_arch is None:
            net_arch = [32, 32]
        super().__init__(
            observation_space, action_space, lr_schedule, net_arch, activation_fn, **named
        )

    def _build_mlp_extractor(self) -> None:
        layers = self.net_arch
        if not isinstance(layers, dict):
            layers = {"pi": layers, "vf": layers}
        assert isinstance(self.observation_space, spaces.Dict)
        has_curves = "curves" in self.observation_space.spaces
        networks = _Networks(
            layers.get("pi", []), layers.get("vf", []), self.activation_fn, has_curves
        )
        self.mlp_extractor = networks  # type: ignore[assignment]

    def _build(self, lr_schedule: Schedule) -> None:
        super()._build(lr_schedule)
        self.mlp_extractor.start_uniform()  # type: ignore[operator]
        self.action_net = nn.Identity()  # The usual layer would mix the actions' logits.
        self.optimizer.param_groups[0]["params"] = list(self.parameters())

    def _get_action_dist_from_latent(self, latent_pi: Tensor) -> SparseCategorical:
        return SparseCategorical(latent_pi)


def _is_the_editors(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Dict):
        return False
    arrays = History.empty(1, MAX_CHOICES)._asdict()
    if "curves" in space.spaces:
        arrays = History.empty(1, WIDTH)._asdict() | Curves.empty(1)._asdict()
    return {key: space[key].shape for key in space} == {k: x.shape[1:] for k, x in arrays.items()}
