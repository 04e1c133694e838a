"""The loss that tutorials report for a binary RBM."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.model import ModelScorer
from rbmrec_cli.scoring.exam import Exam
from rbmrec_cli.scoring.metrics import Tally


def sampled_loss(scorer: ModelScorer, exam: Exam, seed: int) -> Tally:
    """One Gibbs step from each user's history, compared with their held-out likes."""
    rng, tastes = np.random.default_rng(seed), scorer.tastes(exam.users)
    assert tastes
    sides = dict(tastes.sides)
    for name, side in sides.items():
        centre = np.float32(scorer.model.members[name].centre)
        centred = getattr(side, name)  # its hidden units are on the side that it is named for
        states = rng.random(centred.shape) < centred + centre
        sides[name] = side._replace(**{name: states - centre})
    likes = scorer.model.blend.likes(replace(tastes, sides=sides).opinions(exam.rated))
    return per_user_error(exam, rng.random(len(likes)) < likes)


def per_user_error(exam: Exam, yes: Array | bool) -> Tally:
    """The share of wrong answers, averaged over users rather than over ratings."""
    assert exam.scale
    truth = exam.rated
    wrong = truth.row_sums((truth.values >= exam.scale.middle) != yes)
    return Tally(wrong / truth.lengths.clip(1), truth.lengths > 0)
