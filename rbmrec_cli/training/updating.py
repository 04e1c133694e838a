"""Incremental training: a few passes over the new interactions, with old ones replayed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Adagrad, NextCases, Problem, Rule
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.training import soundness
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.learner import Learner, Progress

# Tuned on Online Retail before its last eight weeks, and on a tenth of MovieLens 100K.
_PASSES = 3
_REPLAY = 2.0  # old interactions in each pass, for each new one
_LR_SHARE = 0.5  # as a share of the learning rate that training ended with
_CONTEXT = 64  # interactions of history kept before a user's first new one

_REMEDY = "Train afresh on the model's data, with `rbmrec train --data MODEL`."


def updated(
    model: Model,
    observed: Observed,
    is_new: Array,
    settings: Settings,
    epochs: Mapping[str, int],
    seed: int,
    backend: Backend,
) -> tuple[Model, list[str]]:
    """Learn new interactions, and return the new model and any notes.

    The blend, the re-ranker, the rating levels and the stacks stay as they are.

    Args:
        model: The model to start from.
        observed: All the data, which may have more users and items than the model.
        is_new: (interactions,) bool, those to learn.
        settings: The settings that the model was trained with.
        epochs: How many epochs each member has had.
        seed: The seed of the sampling.
        backend: Where to train.
    """
    ops, rng = backend.ops(), np.random.default_rng(seed)
    passes, grown, learnt = _PASSES if is_new.any() else 0, {}, {}
    for name, member in model.members.items():
        problem = member.continued_problem(observed, settings)
        problem = replace(problem, rule=_slower(problem.rule), average=1)
        grown[name] = type(member)(problem.start(rng), problem.constants)
        progress = Progress.at(grown[name].weights, epochs[name])
        new = _NewInteractions.of(member, problem, observed, is_new)
        for _ in range(passes):
            part, rows = new.with_replay(rng)
            learner = Learner(name, part, seed, backend, progress, _REMEDY)
            learner.learn(settings.k, rows)
            progress = learner.progress
        learnt[name] = type(member)(progress.weights, problem.constants)
    model = replace(model, members=learnt, tested=None).with_new_items(observed, ops)
    if settings.textbook or not passes:
        return model, []
    return soundness.checked(model, grown, observed, ops)


@dataclass(frozen=True, eq=False)
class _NewInteractions:
    """The new interactions, and the rows of one member that they fall in."""

    problem: Problem
    is_new: Array  # (interactions,) bool, in the users' histories
    touched: Array  # (rows,) bool: the member's rows that have one

    @classmethod
    def of(
        cls, member: Member, problem: Problem, observed: Observed, is_new: Array
    ) -> "_NewInteractions":
        owners = observed.events.rows if member.rows == "users" else observed.events.indices
        return cls(
            problem, is_new, np.bincount(owners[is_new], None, problem.cases.rows.n_rows) > 0
        )

    def with_replay(self, rng: np.random.Generator) -> tuple[Problem, Array]:
        """The problem of one pass, and its rows: those touched, and a sample of the others."""
        problem, lengths = self.problem, self.problem.cases.rows.lengths
        others = rng.permutation(np.flatnonzero(~self.touched & (lengths > 0)))
        wanted = _REPLAY * np.count_nonzero(self.is_new)
        replayed = others[: np.searchsorted(np.cumsum(lengths[others]), wanted) + 1]
        rows = np.append(np.flatnonzero(self.touched & (lengths > 0)), replayed)
        if isinstance(problem.cases, NextCases):
            return replace(problem, cases=self._cases(problem.cases, replayed)), rows
        return _with_fair_decay(problem, rows), rows

    def _cases(self, cases: NextCases, replayed: Array) -> NextCases:
        """Keep a touched row's older interactions as history alone, and not as cases.

        Else a regular customer's whole history would be learnt again with every order.
        """
        histories, is_case = cases.rows, self.is_new.copy()
        is_case[histories.positions(replayed)] = True
        rows, at = histories.rows, np.flatnonzero(is_case)
        first = np.full(histories.n_rows, histories.size + _CONTEXT)
        np.minimum.at(first, rows[at], at)
        kept = np.arange(histories.size) >= first[rows] - _CONTEXT
        return replace(cases, importance=cases.importance * is_case).where(kept)


def _slower(rule: Rule) -> Rule:
    if isinstance(rule, Adagrad):
        return replace(
            rule, learning_rates={name: _LR_SHARE * lr for name, lr in rule.learning_rates.items()}
        )
    return replace(
        rule,
        learning_rates=_LR_SHARE * rule.learning_rates,
        hidden_learning_rate=_LR_SHARE * rule.hidden_learning_rate,
    )


def _with_fair_decay(problem: Problem, rows: Array) -> Problem:
    """Scale the decay, so that an interaction of `rows` gets as much as in an epoch.

    Touched rows are longer than most, and a small update fills no batch. Over a long chain of
    updates, a decay by the batch would let the first overfit and the second wear the weights away.
    """
    if isinstance(problem.rule, Adagrad):
        return problem
    lengths = problem.cases.rows.lengths

    def per_batch(rows: Array) -> float:
        return lengths[rows].sum() / -(-len(rows) // problem.batch_size)

    share = per_batch(rows) / per_batch(np.flatnonzero(lengths))
    return replace(problem, rule=replace(problem.rule, decay=share * problem.rule.decay))
