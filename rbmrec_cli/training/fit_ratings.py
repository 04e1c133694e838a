"""The weights of the raters and the rating terms, by a ridge regression on validation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.blend import Blend, MemberPrediction
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.query import Query

# Tuned on the validation parts of MovieLens 100K, 1M and latest-small, and FilmTrust.
_PRIOR_STD = (0.3, 0.1, 0.5)  # about a rater's first weight, its first slope, and a term's 0
_LEAST_GAIN = 0.0025  # the share of the RMSE for which the terms are worth their time
_SWEEPS = 100


def fit_rating_weights(
    scorer: ModelScorer, query: Query, predictions: Mapping[str, MemberPrediction], truth: CsrMatrix
) -> Blend:
    """Regress the baseline's errors on the raters' departures from it, and on the terms.

    The ridge pulls towards the scorer's blend. Only the popularity slopes may be negative.
    """
    blend, baseline, terms = scorer.model.blend, query.baseline(truth), scorer.model.rating_terms
    departures = [own.ratings - baseline for own in predictions.values()]
    centred = blend.centred_popularity(scorer.popularity[truth.indices])
    of_terms = [scorer.shifts(query, truth, name) for name in terms]
    shifts = np.array([*departures, *(own * centred for own in departures), *of_terms], float)
    errors, sizes = (truth.values - baseline).astype(float), [len(predictions)] * 2 + [len(terms)]
    first = blend.rating_weights, blend.popularity_slopes
    prior = np.array([own[name] for own in first for name in predictions] + [0.0] * len(terms))
    ridge = errors.var() / np.repeat(_PRIOR_STD, sizes) ** 2 + 1e-9
    gram, target = shifts @ shifts.T + np.diag(ridge), shifts @ errors + ridge * prior
    least = np.repeat([0, -np.inf, 0], sizes)

    def solved(count: int) -> Array:
        """By coordinate descent on the first `count` weights."""
        found = prior.copy()
        for at in list(range(count)) * _SWEEPS:
            found[at] = max(least[at], found[at] + (target[at] - gram[at] @ found) / gram[at, at])
        return found

    plain, full = solved(len(prior) - len(terms)), solved(len(prior))
    before, after = (np.linalg.norm(errors - found @ shifts) for found in (plain, full))
    values = iter((full if after < (1 - _LEAST_GAIN) * before else plain).round(4).tolist())
    weights, slopes, term_weights = (
        {name: next(values) for name in names} for names in (predictions, predictions, terms)
    )
    return replace(
        blend, rating_weights=weights, popularity_slopes=slopes, rating_term_weights=term_weights
    )
