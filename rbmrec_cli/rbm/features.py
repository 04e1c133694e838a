"""Learned features of users and items: hidden probabilities, layer by layer."""

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.machine import Visibles, sigmoid
from rbmrec_cli.rbm.model import ModelScorer
from rbmrec_cli.scoring.scorer import Users


def features(scorer: ModelScorer, ratings: Ratings, side: str, rows: Array, layer: int) -> Array:
    """(rows, units) for some "users" or "items". Layer 1 is a member's, and the rest a stack's."""
    activations = first_layer(scorer, ratings, side, rows)
    for rbm in scorer.model.stacks.get(side, [])[: layer - 1]:
        activations = rbm.above(activations)
    return activations


def first_layer(scorer: ModelScorer, ratings: Ratings, side: str, rows: Array) -> Array:
    """From the RBM whose rows they are. Failing that, their own weights in one, squashed."""
    members = scorer.model.members
    if side == "items" and scorer.item_hidden is not None:
        return scorer.item_hidden[rows][:, 0] + np.float32(members["items"].centre)
    if side == "users" and (rbm := members.get("users") or members.get("choice")):
        users = Users.of(ratings, rows)
        chosen = Visibles.weighted(users.histories, np.ones(users.histories.size))
        visibles = scorer.visibles(users) if "users" in members else chosen
        return rbm.hidden(visibles, scorer.products) + np.float32(rbm.centre)
    rbm = members.get("choice") or members.get("users") or members["items"]
    return sigmoid(4 * rbm.weights.w[rows][:, 0])
