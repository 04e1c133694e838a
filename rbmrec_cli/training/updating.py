"""Going on from a trained model: a few epochs on the new entries, with some old ones replayed."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.inputs import Inputs
from rbmrec_cli.rbm.member import Member
from rbmrec_cli.rbm.model import Model
from rbmrec_cli.rbm.settings import Settings
from rbmrec_cli.training import soundness
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.learner import Learner, Progress

_PASSES = 1
_REPLAY = 0.5  # other rows, for each row with a new entry


def updated(
    model: Model,
    inputs: Inputs,
    is_new: Array,
    settings: Settings,
    epochs: dict[str, int],
    seed: int,
    backend: Backend,
) -> tuple[Model, list[str]]:
    """`model` after learning the entries of `inputs` that `is_new` marks, and any notes.

    `inputs` may have more users and items than the model. Its members have had `epochs`.
    """
    products, rng = backend.products(), np.random.default_rng(seed)
    grown, learnt = {}, {}
    for name, member in model.members.items():
        problem = member.problem(inputs, settings)
        weights = member.grown(problem.start(rng))
        grown[name] = type(member)(weights, problem.constants)
        learner = Learner(name, problem, seed, backend, Progress.at(weights, epochs[name]))
        for _ in range(_PASSES):
            learner.learn(settings.k, _rows(member, inputs, is_new, rng))
        learnt[name] = type(member)(learner.progress.weights, problem.constants)
    model = replace(model, members=learnt).with_new_items(inputs, products)
    return (model, []) if settings.textbook else soundness.checked(model, grown, inputs, products)


def _rows(member: Member, inputs: Inputs, is_new: Array, rng: np.random.Generator) -> Array:
    """The member's rows that have a new entry, and a sample of the others."""
    owners = inputs.events.rows if member.rows == "users" else inputs.events.indices
    touched = np.unique(owners[is_new]).astype(np.int64)
    others = np.setdiff1d(owners, touched)
    return np.append(touched, rng.permutation(others)[: round(_REPLAY * len(touched))])
