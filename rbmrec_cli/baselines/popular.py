"""The items that most users chose, whatever they thought of them."""

from rbmrec_cli.baselines.order import Order
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users


class Popular(Scorer):
    def __init__(self, inputs: CsrMatrix) -> None:
        self.order = Order(inputs.column_counts)

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        return self.order.lists(users, top, candidates)
