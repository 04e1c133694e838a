"""The least novelty that keeps the lists from short histories from being all the same."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.evaluation.evaluator import TOP
from rbmrec_cli.model.blend import Blend
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Users, blocks

# Tuned on the validation parts of MovieLens 1M and latest-small.
_NOVELTIES = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6)
_COMMONEST_SHARE = 0.25  # of the lists, on which one item may stand
_WELL_KNOWN = slice(100, 900, 5)  # places by popularity


def fit_novelty(scorer: ModelScorer) -> Blend:
    """Judged on lists that each come from one well-known item, at the top of the scale."""
    model, width = scorer.model, len(scorer.popularity)
    items = np.argsort(-scorer.popularity, kind="stable")[_WELL_KNOWN].astype(np.int32)
    if not model.rankers or len(items) < 2 * TOP:  # lists from so few items are bound to overlap
        return model.blend
    ratings = np.full(len(items), model.scale.high if model.scale else np.nan, np.float32)
    users = Users.new(CsrMatrix(np.arange(len(items) + 1), items, ratings, width))
    for novelty in _NOVELTIES:
        tried = scorer.with_blend(replace(model.blend, short_history_novelty=novelty))
        lists = Lists.joined(tried.rank(users.take(at), TOP) for at in blocks(len(users), width))
        if lists.pairs(width).column_counts.max() <= _COMMONEST_SHARE * len(users):
            break
    return tried.model.blend
