"""Learned features of users and items: hidden probabilities, layer by layer."""

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Users


def features(scorer: ModelScorer, ratings: CsrMatrix, side: str, rows: Array, layer: int) -> Array:
    """(rows, units) for some "users" or "items". Layer 1 is a member's, and the rest a stack's."""
    activations = first_layer(scorer, ratings, side, rows)
    for rbm in scorer.model.stacks.get(side, [])[: layer - 1]:
        activations = rbm.above(activations)
    return activations


def first_layer(scorer: ModelScorer, ratings: CsrMatrix, side: str, rows: Array) -> Array:
    """From the first RBM whose rows they are. Failing that, their own weights in the last."""
    members = list(scorer.model.members.values())
    member = next((it for it in members if it.rows == side), members[-1])
    if side == "items":
        return member.item_features(rows)
    return member.user_features(scorer.query(Users.of(ratings, rows)))
