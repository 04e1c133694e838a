"""Going on from a trained model: a few passes over the new entries, with old ones replayed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.inputs import Inputs
from rbmrec_cli.model.member import Member
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.problem import Adagrad, NextCases, Problem, Rule
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.training import soundness
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.learner import Learner, Progress

# Tuned on Online Retail before its last eight weeks, and on a tenth of MovieLens 100K.
_PASSES = 3
_REPLAY = 2.0  # old entries in each pass, for each new one
_STEP = 0.5  # as a share of the step that training ended with
_CONTEXT = 64  # entries that are heard before a user's first new one

_REMEDY = "Train afresh on the model's data, with `rbmrec train --data MODEL`."


def updated(
    model: Model,
    inputs: Inputs,
    is_new: Array,
    settings: Settings,
    epochs: Mapping[str, int],
    seed: int,
    backend: Backend,
) -> tuple[Model, list[str]]:
    """`model` after learning the entries of `inputs` that `is_new` marks, and any notes.

    `inputs` may have more users and items than the model. Its members have had `epochs`. Its
    blend, its rating levels and its stacks stay as they are.
    """
    ops, rng = backend.ops(), np.random.default_rng(seed)
    passes, grown, learnt = _PASSES if is_new.any() else 0, {}, {}
    for name, member in model.members.items():
        problem = member.problem(inputs, settings)
        problem = replace(problem, rule=_slower(problem.rule), average=1)
        grown[name] = type(member)(member.grown(problem.start(rng)), problem.constants)
        progress = Progress.at(grown[name].weights, epochs[name])
        news = _News.of(member, problem, inputs, is_new)
        for _ in range(passes):
            part, rows = news.with_replay(rng)
            learner = Learner(name, part, seed, backend, progress, _REMEDY)
            learner.learn(settings.k, rows)
            progress = learner.progress
        learnt[name] = type(member)(progress.weights, problem.constants)
    model = replace(model, members=learnt).with_new_items(inputs, ops)
    if settings.textbook or not passes:
        return model, []
    return soundness.checked(model, grown, inputs, ops)


@dataclass(frozen=True, eq=False)
class _News:
    """The new entries, as one member meets them."""

    problem: Problem
    is_new: Array  # (entries,) bool, in the users' histories
    touched: Array  # (rows,) bool: the member's rows that have one

    @classmethod
    def of(cls, member: Member, problem: Problem, inputs: Inputs, is_new: Array) -> "_News":
        owners = inputs.events.rows if member.rows == "users" else inputs.events.indices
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
        """Where each entry is a case, a touched row's older entries are only the new ones' past.

        Else a regular customer's whole history would be learnt again with every order.
        """
        histories, is_case = cases.rows, self.is_new.copy()
        is_case[histories.positions(replayed)] = True
        rows, at = histories.rows, np.flatnonzero(is_case)
        first = np.full(histories.n_rows, histories.size + _CONTEXT)
        np.minimum.at(first, rows[at], at)
        heard = np.arange(histories.size) >= first[rows] - _CONTEXT
        importance = cases.importance[heard] * is_case[heard]
        return replace(cases, rows=histories.where(heard), importance=importance)


def _slower(rule: Rule) -> Rule:
    if isinstance(rule, Adagrad):
        return replace(rule, steps={name: _STEP * step for name, step in rule.steps.items()})
    return replace(rule, steps=_STEP * rule.steps, hidden_step=_STEP * rule.hidden_step)


def _with_fair_decay(problem: Problem, rows: Array) -> Problem:
    """With as much decay for each entry of `rows` as an entry has in a whole epoch.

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
