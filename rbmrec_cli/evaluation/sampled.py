"""The loss that tutorials report for a binary RBM."""

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.evaluation.metrics import PerUser
from rbmrec_cli.model.model import ModelScorer


def sampled_loss(scorer: ModelScorer, evaluator: Evaluator, seed: int) -> PerUser:
    """One Gibbs step from each user's history, compared with their held-out likes."""
    rng, query = np.random.default_rng(seed), scorer.query(evaluator.users)
    likes = scorer.model.blend.likes(scorer.predictions(query, evaluator.rated, rng))
    return per_user_error(evaluator, rng.random(len(likes)) < likes)


def per_user_error(evaluator: Evaluator, yes: Array | bool) -> PerUser:
    """The share of wrong answers, averaged over users rather than over ratings."""
    assert evaluator.scale
    truth = evaluator.rated
    wrong = truth.row_sums((truth.values >= evaluator.scale.middle) != yes)
    return PerUser(wrong / truth.lengths.clip(1), truth.lengths > 0)
