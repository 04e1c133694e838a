"""The kinds of term, by the names that stored models use.

A term is a count, and not an RBM. A ranking term adds to an item's score, and a rating term to a
predicted rating. The ranking terms' constants were tuned on the validation parts of Amazon Beauty,
MovieLens 1M and Online Retail.
"""

from rbmrec_cli.model.terms.base import RankingTerm, RatingTerm
from rbmrec_cli.model.terms.rating_shifts import Drift, FeatureBias, ItemPrior
from rbmrec_cli.model.terms.repeats import Repeats
from rbmrec_cli.model.terms.transitions import Cooccurrence, Transitions
from rbmrec_cli.model.terms.trend import Trend

TERMS: dict[str, type[RankingTerm]] = {
    it.name: it for it in (Transitions, Cooccurrence, Trend, Repeats)
}
RATING_TERMS: dict[str, type[RatingTerm]] = {it.name: it for it in (ItemPrior, FeatureBias, Drift)}
