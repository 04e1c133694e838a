"""Training a model's members on, once there is more data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import offsets
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import NextCases, Problem
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import flag
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.learner import Learner, Progress

_FINAL_AVERAGE = 1.5  # epochs. A longer one would hold a ranker back from the newest data
# Tuned on the earlier cuts of Online Retail: see `newest`.
_FINAL_SHARE, _LEAST_INTERACTIONS, _LEAST_HISTORY = 0.5, 100_000, 30


def learner(
    name: str,
    problem: Problem,
    seed: int,
    backend: Backend,
    progress: Progress | None = None,
) -> Learner:
    kind = KINDS[name]
    flags = [flag(setting) for setting in kind.reads if setting.endswith(("lr", "weight_decay"))]
    remedy = f"Lower {' or '.join(flags)}." if flags else ""
    return Learner(name, problem, seed, backend, progress, remedy)


def newest(problem: Problem, observed: Observed, share: float) -> Problem:
    """Return the next RBM's problem on the newest `share` of the log, and on all that is unlearnt.

    It is the whole problem for another member, another split, a small log, or histories so short
    that cutting them would lose what the RBM remembers.
    """
    cases = problem.cases
    if not isinstance(cases, NextCases) or observed.split_method != "time":
        return problem
    rows, periods = cases.rows, cases.periods
    first = np.quantile(periods, 1 - min(1, max(share, _LEAST_INTERACTIONS / rows.size)))
    if observed.unlearnt is not None:
        first = periods[observed.unlearnt].min(initial=int(first))
    kept = periods >= first
    cases = cases.gather(offsets(kept)[rows.indptr], np.flatnonzero(kept))
    if cases.rows.mean_length < _LEAST_HISTORY:
        return problem
    batch_size = max(1, round(problem.batch_size * rows.mean_length / cases.rows.mean_length))
    return replace(problem, cases=cases, batch_size=batch_size)


def continued(
    model: Model,
    observed: Observed,
    settings: Settings,
    seed: int,
    backend: Backend,
    epochs: Mapping[str, int],
    share: float = _FINAL_SHARE,
) -> Model:
    """Train for `settings.final_epochs` more on `observed`, after the members' `epochs`.

    `share` is for `newest`.
    """

    def member(name: str) -> Member:
        problem = newest(model.members[name].continued_problem(observed, settings), observed, share)
        if observed.split_method == "time" and name in model.rankers:
            problem = replace(problem, average=min(problem.average, _FINAL_AVERAGE))
        progress = Progress.at(problem.start(np.random.default_rng(seed)), epochs[name])
        own = learner(name, problem, seed, backend, progress)
        for _ in range(settings.final_epochs):
            own.learn(settings.k)
        return KINDS[name](own.progress.average, own.problem.constants)

    members = backend.each(model.members, member)
    return replace(model, members=members).with_new_items(observed, backend.ops())
