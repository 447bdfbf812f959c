"""A method with its filters, as the trainer uses them."""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rft.errors import UserError
from rft.methods.base import Component, Filter, Loss, Method, Plan, Rollout, Tokens
from rft.scoring import TokenScores


@dataclass(frozen=True)
class MaskedPlan:
    """A method's plan, after its filters."""

    plan: Plan
    eligible: Tensor
    """[tokens]: may train at all."""
    keeps: list[Tensor]
    """[tokens] for each filter."""
    renormalising: list[bool]

    @property
    def kept(self) -> Tensor:
        """[tokens]: gives a gradient."""
        return torch.stack([self.eligible, *self.keeps]).all(0)

    @property
    def counted(self) -> Tensor:
        """[tokens]: stands in the loss's denominator."""
        return torch.stack([self.eligible, *itertools.compress(self.keeps, self.renormalising)]).all(0)

    def tokens(self, rollout: Rollout, index: Tensor, scores: TokenScores, on_policy: bool) -> Tokens:
        """What a loss sees of some whole responses. `index` has their places in `rollout`, and `scores` are current."""
        return Tokens(
            *scores,
            response=rollout.response[index].unique_consecutive(return_inverse=True)[1],
            # Before any update the ratio is exactly 1, whatever rounding separates the sampler from this pass.
            old_logp=scores.logp.detach() if on_policy else rollout.logp[index],
            advantage=self.plan.advantage[index],
            extra={name: values[index] for name, values in self.plan.extra.items()},
            token=rollout.token[index],
            score_initial=lambda: TokenScores(*(score[index] for score in rollout._initial)),
        )


@dataclass(frozen=True)
class Algorithm:
    name: str
    method: Method
    filters: list[tuple[str, Filter]]
    """With their names. The first is the algorithm's own if `name` is a filter's."""
    named_after_filter: bool = False

    @property
    def components(self) -> list[Component]:
        return [self.method, *(token_filter for _, token_filter in self.filters)]

    @property
    def follows_schedule(self) -> bool:
        return any(component.follows_schedule for component in self.components)

    @property
    def reads_expected_s(self) -> bool:
        return any(component.reads_expected_s for component in self.components)

    @property
    def reselects(self) -> bool:
        return any(component.reselects for component in self.components)

    def resolved(self) -> dict[str, Any]:
        """The `method` section of a config, with every option spelt out."""
        filters = [{"name": name, **token_filter.model_dump(mode="json")} for name, token_filter in self.filters]
        own = filters.pop(0) if self.named_after_filter else {"name": self.name}
        return {**own, **self.method.model_dump(mode="json"), "filters": filters}

    def check(self, updates: int) -> None:
        if self.method.needs_several_updates and updates == 1:
            raise UserError(
                f"method {self.name} would do nothing: it acts on the ratio to the sampling policy, which is "
                "exactly 1 when there is one update per rollout. Set optim.updates to 4 or more"
            )

    def select(self, rollout: Rollout, eligible: Tensor) -> MaskedPlan:
        plan = self.method.plan(rollout)
        for name, values in {"advantage": plan.advantage, **plan.extra}.items():
            if values.shape != rollout.logp.shape:
                raise UserError(f"method {self.name}: the plan's `{name}` needs one value for each token")
        # A user's method may log a tensor or a NumPy number.
        metrics = {key: value if type(value) is int else float(value) for key, value in plan.metrics.items()}
        filters = [token_filter for _, token_filter in self.filters]
        keeps = [token_filter.keep(rollout, plan.advantage).expand_as(eligible) for token_filter in filters]
        selection = MaskedPlan(plan.logging(metrics), eligible, keeps, [each.renormalise for each in filters])
        self._log_filters(selection)
        return selection

    def reselect(self, selection: MaskedPlan, tokens: Tokens, span: slice | Tensor) -> None:
        """Revises `selection` over the span of one update, whose tokens are given under the current weights."""
        if self.method.reselects:
            for name, values in self.method.reselect(tokens).items():
                selection.plan.extra[name][span] = values
        for keep, (_, token_filter) in zip(selection.keeps, self.filters, strict=True):
            if token_filter.reselects:
                keep[span] = token_filter.reselect(tokens, self.loss(tokens))
        self._log_filters(selection)

    def _log_filters(self, selection: MaskedPlan) -> None:
        plan = selection.plan
        for keep, (name, _) in zip(selection.keeps, self.filters, strict=True):
            plan.metrics[f"filter/{name}"] = (~keep & (plan.advantage != 0)).double().mean().item()

    def loss(self, tokens: Tokens) -> Loss:
        loss = self.method.loss(tokens)
        if (
            not isinstance(loss, Loss)
            or loss.value.shape != tokens.logp.shape
            or (torch.is_grad_enabled() and not loss.value.requires_grad)
        ):
            raise UserError(
                f"method {self.name}: `loss` must return rft.Loss(value), with one differentiable value for each token"
            )
        return loss

    def rehearse(self, rollout: Rollout, selection: MaskedPlan) -> None:
        """If the loss reads `ref_logp`, it first does so here, where every rank takes part in computing it."""
        scores = (rollout.logp, rollout.entropy, rollout.expected_s)
        leaves = TokenScores(*(score.detach().requires_grad_() for score in scores))
        self.loss(selection.tokens(rollout, torch.arange(len(rollout.logp)), leaves, on_policy=True))

    def weights(self, selection: MaskedPlan, response: Tensor, tokens: slice | Tensor, max_new_tokens: int) -> Tensor:
        """The weight of each of `tokens` in the loss of the update that they make up."""
        kept, counted = selection.kept[tokens].double(), selection.counted[tokens].double()
        row = response[tokens] - response[tokens][0]
        counted_by_row = torch.bincount(row, counted)
        rows = (counted_by_row > 0).sum()
        denominators = {
            "token_mean": lambda: counted.sum(),
            "sequence_mean": lambda: rows * counted_by_row[row],
            "fixed_length": lambda: rows * max_new_tokens,
        }
        return kept / denominators[self.method.aggregation]().clamp(min=1)

    def state_dict(self) -> list[dict[str, Any]]:
        return [component.state for component in self.components]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for component, state in zip(self.components, states, strict=True):
            component.state.clear()
            component.state.update(state)
