"""A method's parts together, as the trainer uses them."""

import itertools
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from rft.errors import UserError
from rft.methods.advantages import GroupRelative
from rft.methods.base import Loss, Plan, Rollout, Tokens
from rft.methods.objectives import Clip
from rft.methods.parts import ActorCritic, Advantage, Control, Filter, Objective, Part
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
    advantage: Advantage
    objective: Objective
    control: Control | None = None
    filters: list[tuple[str, Filter]] = field(default_factory=list)
    """With their names. The first is the named method's own if `named_after_filter`."""
    replaced: dict[str, str | None] = field(default_factory=dict)
    """By kind, the names of the parts that replace the named method's own."""
    named_after_filter: bool = False
    dynamic_rounds: int = 1
    """The default of `rollout.dynamic_rounds`."""

    def __post_init__(self) -> None:
        if self.control and self.objective.has_controller:
            raise UserError(f"method {self.label}: the objective steers entropy itself, and would fight the control")
        if self.control and self.control.needs_both_signs and len(self.advantage.signs) < 2:
            raise UserError(
                f"method {self.label}: the control shifts weight between positive and negative samples, "
                "and this advantage has only one sign"
            )
        for name, token_filter in self.filters:
            if not token_filter.signs & self.advantage.signs:
                raise UserError(f"method {self.label}: no token has an advantage of the sign that {name} acts on")
        # The named method's own parts are one entry of a checkpoint.
        first, *others = self._own_parts or [Part()]
        for part in others:
            part._state = first.state

    @property
    def label(self) -> str:
        return " + ".join([self.name, *filter(None, self.replaced.values())])

    @property
    def _by_kind(self) -> dict[str, Part]:
        return {"advantage": self.advantage, "objective": self.objective} | (
            {"control": self.control} if self.control else {}
        )

    @property
    def _own_parts(self) -> list[Part]:
        return [part for kind, part in self._by_kind.items() if kind not in self.replaced]

    @property
    def components(self) -> list[Part]:
        return [*self._by_kind.values(), *(token_filter for _, token_filter in self.filters)]

    @property
    def distinctive(self) -> Part | None:
        """The part that sets it apart from GRPO, filters aside. It has the advice for a run that goes wrong."""
        unusual = [part for part in self._by_kind.values() if type(part) not in (GroupRelative, Clip)]
        return unusual[-1] if unusual else None

    @property
    def critic(self) -> ActorCritic | None:
        return self.advantage if isinstance(self.advantage, ActorCritic) else None

    @property
    def skips_zero_advantage(self) -> bool:
        """Whether, in the step last planned, a token with no advantage has no gradient."""
        return self.objective.skips_zero_advantage and (not self.control or self.control.skips_zero_advantage)

    @property
    def follows_schedule(self) -> bool:
        return any(component.follows_schedule for component in self.components)

    @property
    def reads_expected_s(self) -> bool:
        return any(component.reads_expected_s for component in self.components)

    @property
    def loss_reads_expected_s(self) -> bool:
        return any(part.reads_expected_s for part in (self.objective, self.control) if part)

    @property
    def reselects(self) -> bool:
        return any(component.reselects for component in self.components)

    def resolved(self) -> dict[str, Any]:
        """The `method` section of a config, with every option spelt out."""
        filters = [{"name": name, **token_filter.model_dump(mode="json")} for name, token_filter in self.filters]
        section: dict[str, Any] = filters.pop(0) if self.named_after_filter else {"name": self.name}
        for part in self._own_parts:
            section |= part.model_dump(mode="json")
        for kind, name in self.replaced.items():
            section[kind] = name and {"name": name, **self._by_kind[kind].model_dump(mode="json")}
        return section | {"filters": filters}

    def check(self, updates: int) -> None:
        if self.objective.needs_several_updates and updates == 1:
            raise UserError(
                f"method {self.label} would do nothing: it acts on the ratio to the sampling policy, which is "
                "exactly 1 when there is one update per rollout. Set optim.updates to 4 or more"
            )

    def plan(self, rollout: Rollout) -> Plan:
        plan = self.advantage.plan(rollout)
        if self.control:
            plan = self.control.prepare(rollout, plan)
        return self.objective.prepare(rollout, plan)

    def select(self, rollout: Rollout, eligible: Tensor) -> MaskedPlan:
        """Plans the step, and lets each filter choose among its tokens."""
        plan = self.plan(rollout)
        for name, values in {"advantage": plan.advantage, **plan.extra}.items():
            if values.shape != rollout.logp.shape:
                raise UserError(f"method {self.label}: the plan's `{name}` needs one value for each token")
        # A user's method may log a tensor or a NumPy number.
        metrics = {key: value if type(value) is int else float(value) for key, value in plan.metrics.items()}
        filters = [token_filter for _, token_filter in self.filters]
        keeps = [_mask(name, each.keep(rollout, plan.advantage), eligible) for name, each in self.filters]
        selection = MaskedPlan(plan.logging(metrics), eligible, keeps, [each.renormalise for each in filters])
        self._log_filters(selection)
        return selection

    def reselect(self, selection: MaskedPlan, tokens: Tokens, span: slice | Tensor) -> None:
        """Revises `selection` over the span of one update, whose tokens are given under the current weights."""
        if self.objective.reselects:
            for name, values in self.objective.reselect(tokens).items():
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
        if self.control:
            return self._checked(self.control.loss(tokens, self._objective_loss), tokens)
        return self._objective_loss(tokens)

    def _objective_loss(self, tokens: Tokens) -> Loss:
        return self._checked(self.objective.loss(tokens), tokens)

    def _checked(self, loss: Loss, tokens: Tokens) -> Loss:
        if (
            not isinstance(loss, Loss)
            or loss.value.shape != tokens.logp.shape
            or (torch.is_grad_enabled() and not loss.value.requires_grad)
        ):
            raise UserError(
                f"method {self.label}: `loss` must return rft.Loss(value), with one differentiable value for each token"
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
        return kept / denominators[self.objective.aggregation]().clamp(min=1)

    def state_dict(self) -> list[dict[str, Any]]:
        """The state that the named method's own parts share, then each filter's, then each replacing part's."""
        shared = self._own_parts[0].state if self._own_parts else {}
        replacing = [part.state for kind, part in self._by_kind.items() if kind in self.replaced]
        return [shared, *(token_filter.state for _, token_filter in self.filters), *replacing]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for ours, stored in zip(self.state_dict(), states, strict=True):
            ours.clear()
            ours.update(stored)


def _mask(name: str, keep: Tensor, eligible: Tensor) -> Tensor:
    if not isinstance(keep, Tensor) or keep.dtype != torch.bool or keep.shape not in ((), (1,), eligible.shape):
        raise UserError(f"filter {name}: `keep` must return a tensor with one bool for each token")
    return keep.expand_as(eligible)
