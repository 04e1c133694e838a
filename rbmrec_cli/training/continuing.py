"""Training a model's members on, once there is more data."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.model import Model
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Problem
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import flag
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.learner import Learner, Progress

_FINAL_AVERAGE = 1.5  # epochs. A longer one would hold a ranker back from the newest data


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


def continued(
    model: Model,
    observed: Observed,
    settings: Settings,
    seed: int,
    backend: Backend,
    epochs: Mapping[str, int],
) -> Model:
    """Train for `settings.final_epochs` more on `observed`, after the members' `epochs`."""

    def member(name: str) -> Member:
        problem = model.members[name].continued_problem(observed, settings)
        if observed.split_method == "time" and name in model.rankers:
            problem = replace(problem, average=min(problem.average, _FINAL_AVERAGE))
        progress = Progress.at(problem.start(np.random.default_rng(seed)), epochs[name])
        own = learner(name, problem, seed, backend, progress)
        for _ in range(settings.final_epochs):
            own.learn(settings.k)
        return KINDS[name](own.progress.average, own.problem.constants)

    members = backend.each(model.members, member)
    return replace(model, members=members).with_new_items(observed, backend.ops())
