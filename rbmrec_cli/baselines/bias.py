"""The overall mean, plus a shrunken bias for the user and one for the item."""

from rbmrec_cli.baselines.order import Order
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.model.bias import Bias
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users


class BiasScorer(Scorer):
    def __init__(self, bias: Bias) -> None:
        self.bias, self.order = bias, Order(bias.items)

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        return PredictedRatings(self.bias.predict(self.bias.users(users.histories), pairs))

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        lists = self.order.lists(users, top, candidates)
        return Lists(lists.items, lists.scores + self.bias.users(users.histories)[:, None])
