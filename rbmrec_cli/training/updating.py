"""Incremental training: a few passes over the new interactions, with old ones replayed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, offsets, ranges
from rbmrec_cli.model.members.base import Member, Ranker, Rater
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Adagrad, NextCases, Problem, Sgd
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.training import soundness
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.learner import Learner, Progress

# Tuned on Online Retail before its last eight weeks, and on other tenths of MovieLens 100K than
# the benchmark's.
_CONTEXT = 64  # interactions of history kept before a user's first new one, ...
_LEAST_CONTEXT = 4  # ... or in a large update, for each of their new ones
_CHEAP = 200_000  # interactions, which any update may learn from. A large one makes fewer passes


class Schedule(NamedTuple):
    """How much a member learns in an update."""

    passes: int = 3  # over each new interaction
    replay: float = 6  # old interactions in all, for each new one
    lr_share: float = 0.5  # of the learning rate that training ended with
    decay_share: float = 1.0
    company: float = 75  # the most old ones, for each new one, that are learnt for sharing its row


# Where the whole of a history counts, and not its end, the choice RBM needs a fair sample of all
# users. Its steps are so noisy that a few large ones lose as much as they learn.
_THOROUGH = Schedule(passes=6, replay=50, lr_share=0.35, decay_share=0.7, company=0)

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
    grown, learnt = {}, {}
    for name, member in model.members.items():
        problem = member.continued_problem(observed, settings)
        grown[name] = learnt[name] = type(member)(problem.start(rng), problem.constants)
        if not is_new.any():
            continue
        owners = observed.events.rows if member.rows == "users" else observed.events.indices
        part, passes = _part(problem, owners, is_new, _schedule(member, observed), rng)
        progress = Progress.at(grown[name].weights, epochs[name])
        learner = Learner(name, replace(part, average=1), seed, backend, progress, _REMEDY)
        for rows in passes:
            learner.learn(settings.k, rows)
        learnt[name] = type(member)(learner.progress.weights, problem.constants)
    model = replace(model, members=learnt, tested=None).with_new_items(observed, ops)
    if settings.textbook or not is_new.any():
        return model, []
    return soundness.checked(model, grown, observed, ops)


def _schedule(member: Member, observed: Observed) -> Schedule:
    is_choice = isinstance(member, Ranker) and not (isinstance(member, Rater) or member.uses_order)
    return _THOROUGH if is_choice and not observed.sequential else Schedule()


def _part(
    problem: Problem, owners: Array, is_new: Array, schedule: Schedule, rng: np.random.Generator
) -> tuple[Problem, list[Array]]:
    """The problem of an update, and the rows of each of its epochs.

    `owners` has the member's row for each interaction.
    """
    cases, rule = problem.cases, problem.rule
    if isinstance(cases, NextCases):
        assert isinstance(rule, Adagrad)
        rates = {name: schedule.lr_share * lr for name, lr in rule.learning_rates.items()}
        part, passes = _next_passes(cases, is_new, schedule, rng)
        shorter = max(1, cases.rows.mean_length / part.rows.mean_length)
        problem = replace(problem, batch_size=round(shorter * problem.batch_size))
        return replace(problem, cases=part, rule=replace(rule, learning_rates=rates)), passes
    assert isinstance(rule, Sgd)
    rows = _drawn_rows(cases.rows.lengths, owners[is_new], schedule, rng)
    rule = replace(
        rule,
        learning_rates=schedule.lr_share * rule.learning_rates,
        hidden_learning_rate=schedule.lr_share * rule.hidden_learning_rate,
        decay=schedule.decay_share * _batch_share(problem, rows) * rule.decay,
    )
    return replace(problem, rule=rule), [rows]


def _drawn_rows(
    lengths: Array, owners: Array, schedule: Schedule, rng: np.random.Generator
) -> Array:
    """Rows, with repeats: those with new interactions in each pass, and any others by chance.

    Where that would cost too much, a row is drawn less often, down to its share of new ones.
    `owners` has the row of each new interaction.
    """
    shares = (np.bincount(owners, minlength=len(lengths)) / lengths.clip(1)).clip(max=1)
    if schedule.company:
        allowed = max(_CHEAP, schedule.company * len(owners)) / schedule.passes
        shares = np.maximum(shares, (shares > 0) * min(1, allowed / max(1, lengths @ (shares > 0))))
    replay = min(schedule.passes, schedule.replay * len(owners) / max(1, lengths.sum()))
    wanted = (schedule.passes * shares + replay) * (lengths > 0)
    return np.arange(len(lengths)).repeat((wanted + rng.random(len(lengths))).astype(int))


def _batch_share(problem: Problem, rows: Array) -> float:
    """The interactions in a batch of `rows`, over those in a batch of an epoch.

    The decay is scaled by it. Else a chain of small updates, which fill no batch, would wear the
    weights away.
    """
    lengths = problem.cases.rows.lengths

    def per_batch(rows: Array) -> float:
        return lengths[rows].sum() / max(1, -(-len(rows) // problem.batch_size))

    return per_batch(rows) / max(1, per_batch(np.flatnonzero(lengths)))


def _next_passes(
    cases: NextCases, is_new: Array, schedule: Schedule, rng: np.random.Generator
) -> tuple[NextCases, list[Array]]:
    """The cases of an update, and each pass's rows: those touched, and a sample of the others.

    A touched row's older interactions are history alone, and not cases. Else a regular customer's
    whole history would be learnt again with every order.
    """
    histories, new = cases.rows, np.flatnonzero(is_new)
    starts, lengths = histories.indptr[:-1].copy(), histories.lengths
    owners = histories.indptr.searchsorted(new, "right") - 1
    touched, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    context = np.minimum(_CONTEXT, np.maximum(_CHEAP // len(touched), _LEAST_CONTEXT * counts))
    is_used = np.zeros(histories.n_rows, bool)
    is_used[touched] = True
    others = rng.permutation(np.flatnonzero(~is_used & (lengths > 0)))
    starts[touched] = np.maximum(starts[touched], new[firsts] - context)
    passes = min(schedule.passes, -(-_CHEAP // (histories.indptr[1:] - starts)[touched].sum()))
    wanted = schedule.replay / schedule.passes * len(new)
    size = int(np.searchsorted(np.cumsum(lengths[others]), wanted)) + 1
    replayed = np.resize(others, (passes, min(size, len(others))))
    is_case = is_new.copy()
    is_used[replayed] = is_case[histories.positions(replayed.ravel())] = True
    lengths = (histories.indptr[1:] - starts) * is_used
    cases = cases.gather(offsets(lengths), entries := ranges(starts, lengths))
    cases = replace(cases, importance=cases.rows.values * is_case[entries])  # with no emphasis
    return cases, [np.append(touched, it) for it in replayed]
