"""MaskablePPO's distribution over discrete actions, at a cost that grows with the allowed ones.

The editor allows only a small share of its actions at a time. The usual distribution computes on
them all, several times over, which about doubles the time of training.
"""

from functools import cached_property
from typing import Self

import torch
from sb3_contrib.common.maskable.distributions import MaskableDistribution, MaybeMasks
from torch import Tensor, nn
from torch.distributions import Categorical


class SparseCategorical(MaskableDistribution):
    """A batch of categorical distributions. Each row's mask must allow an action."""

    def __init__(self, logits: Tensor) -> None:
        self.proba_distribution(logits)

    def proba_distribution_net(self, latent_dim: int) -> nn.Module:
        return nn.Identity()

    def proba_distribution(self, logits: Tensor) -> Self:
        self._logits = logits
        self.apply_masking(None)
        return self

    def apply_masking(self, masks: MaybeMasks) -> None:
        self._masks = torch.as_tensor(True if masks is None else masks, device=self._logits.device)
        vars(self).pop("_allowed", None)

    def _mask(self) -> Tensor:
        return self._masks.bool().expand_as(self._logits)

    @cached_property
    def _allowed(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The row, index and log probability of each allowed action, and each row's log total."""
        rows, actions = self._mask().nonzero(as_tuple=True)
        logits = self._logits[rows, actions]
        highest = self._by_row(rows, logits.detach(), "amax")
        log_totals = highest + self._by_row(rows, (logits - highest[rows]).exp(), "sum").log()
        return rows, actions, logits - log_totals[rows], log_totals

    def _by_row(self, rows: Tensor, values: Tensor, reduce: str) -> Tensor:
        empty = values.new_zeros(len(self._logits))
        return empty.scatter_reduce(0, rows, values, reduce, include_self=False)

    @property
    def distribution(self) -> Categorical:  # type: ignore[override]
        """The same distribution over all actions, for those who read its `probs`."""
        return Categorical(logits=self._logits.masked_fill(~self._mask(), -torch.inf))

    def log_prob(self, actions: Tensor) -> Tensor:
        *_, log_totals = self._allowed
        log_probs = self._logits.gather(1, actions[:, None])[:, 0] - log_totals
        is_allowed = self._mask().gather(1, actions[:, None])[:, 0]
        return log_probs.masked_fill(~is_allowed, -torch.inf)

    def entropy(self) -> Tensor:
        rows, _, log_probs, _ = self._allowed
        return -self._by_row(rows, log_probs.exp() * log_probs, "sum")

    def sample(self) -> Tensor:
        """Draw by the Gumbel-max trick."""
        rows, actions, log_probs, _ = self._allowed
        keys = log_probs - (-torch.rand_like(log_probs).log()).log()
        wins = keys == self._by_row(rows, keys, "amax")[rows]
        return self._by_row(rows[wins], actions[wins], "amin")

    def mode(self) -> Tensor:
        return self._logits.masked_fill(~self._mask(), -torch.inf).argmax(1)

    def actions_from_params(self, logits: Tensor, deterministic: bool = False) -> Tensor:
        return self.proba_distribution(logits).get_actions(deterministic)

    def log_prob_from_params(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(logits)
        return actions, self.log_prob(actions)
