"""Other libraries, each behind one function: ratings and settings in, a fitted model out."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import Mock

import numpy as np

from benchmarks.bench import NDCG, headline
from benchmarks.results import Row, cores
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Evaluator, Predictions
from rbmrec_cli.evaluation.metrics import as_loss
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users

Predict = Callable[[Array, Array], Any]  # a rating for each user index and item index
_LARGE = 300_000  # ratings, beyond which only a peer's `first` settings are searched


class Fit(NamedTuple):
    model: Predict | Scorer
    seconds: float  # of the library's own fit, without the conversion of its input


@dataclass(frozen=True)
class Peer:
    fit: Callable[..., Fit]
    start: Mapping[str, Any] = field(default_factory=dict)
    ladders: Mapping[str, Sequence[Any]] = field(default_factory=dict)  # the values to search
    first: int = 1
    metric: str = "rmse"

    def measure(
        self, dataset: Dataset, users: int | None = None, settings: Mapping[str, Any] | None = None
    ) -> Row:
        """Search on validation, refit with it, and score the test part, or some of its `users`."""
        settings = settings or self.searched(dataset, users)
        fit = self.fit(dataset.before(Part.TEST), **settings)
        found = _metrics(Evaluator.of(dataset, Part.TEST, users), fit)
        return found | {"seconds": fit.seconds, "settings": settings}

    def searched(self, dataset: Dataset, users: int | None) -> dict[str, Any]:
        train, valid = dataset.part(Part.TRAIN), Evaluator.of(dataset, Part.VALID, users)
        names = list(self.ladders)[: self.first if train.size > _LARGE else None]

        def loss(**settings: Any) -> float:
            return as_loss(self.metric, _metrics(valid, self.fit(train, **settings))[self.metric])

        return search(loss, self.start, {name: self.ladders[name] for name in names})


def search(
    loss: Callable[..., float], start: Mapping[str, Any], ladders: Mapping[str, Sequence[Any]]
) -> dict[str, Any]:
    """Move each setting in turn up or down its ladder, for as long as the loss falls."""
    loss, best = cache(loss), dict(start)
    for name, ladder in ladders.items():
        at = ladder.index(best[name])
        for steps in (ladder[at + 1 :], ladder[:at][::-1]):
            for value in steps:
                if loss(**best | {name: value}) >= loss(**best):
                    break
                best[name] = value
            if best[name] != ladder[at]:
                break
    return best


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def matrix(ratings: CsrMatrix, values: Array) -> Any:
    from scipy.sparse import csr_matrix

    shape = ratings.n_rows, ratings.n_columns
    return csr_matrix((values, (ratings.rows, ratings.indices)), shape=shape)


def _metrics(evaluator: Evaluator, fit: Fit) -> Row:
    if isinstance(fit.model, Scorer):
        return headline(evaluator.evaluate(fit.model).metrics)
    assert evaluator.scale
    ratings = np.asarray(
        fit.model(evaluator.users.indices[evaluator.rated.rows], evaluator.rated.indices)
    )
    predictions = Predictions(ratings.clip(evaluator.scale.low, evaluator.scale.high), None, None)
    return headline(evaluator.score(predictions).metrics)


def surprise(ratings: CsrMatrix, algorithm: str = "SVD", **settings: Any) -> Fit:
    import pandas as pd
    import surprise as library

    frame = pd.DataFrame({"user": ratings.rows, "item": ratings.indices, "stars": ratings.values})
    reader = library.Reader(rating_scale=(frame["stars"].min(), frame["stars"].max()))
    trainset = library.Dataset.load_from_df(frame, reader).build_full_trainset()
    model = getattr(library, algorithm)(random_state=0, **settings)

    def predict(users: Array, items: Array) -> list[float]:
        pairs = zip(users.tolist(), items.tolist(), strict=True)
        return [model.predict(user, item).est for user, item in pairs]

    return Fit(predict, timed(model.fit, trainset))


def cmfrec(ratings: CsrMatrix, **settings: Any) -> Fit:
    from cmfrec import CMF

    model = CMF(add_implicit_features=True, scale_lam=True, nthreads=cores(), **settings)
    return Fit(model.predict, timed(model.fit, matrix(ratings, ratings.values).tocoo()))


def myfm(ratings: CsrMatrix, rank: int, draws: int) -> Fit:
    """Bayesian SVD++ on both sides: a user's features name their items, and an item's its users."""
    from scipy import sparse

    # myFM 0.4 imports, and never uses, two names from a module that setuptools has dropped.
    sys.modules.setdefault("pkg_resources", Mock(spec=["DistributionNotFound", "get_distribution"]))
    from myfm import MyFMRegressor, RelationBlock

    def features(side: CsrMatrix) -> Any:
        others = matrix(side, side.lengths[side.rows] ** -0.5)
        return sparse.hstack([sparse.identity(side.n_rows), others], format="csr")

    sides, model = [features(ratings), features(ratings.transposed())], MyFMRegressor(rank)

    def blocks(*indices: Array) -> list[Any]:
        return [RelationBlock(at, side) for at, side in zip(indices, sides, strict=True)]

    groups = [ratings.n_rows, ratings.n_columns, ratings.n_columns, ratings.n_rows]
    inputs, stars = blocks(ratings.rows, ratings.indices), ratings.values.astype(float)
    seconds = timed(model.fit, None, stars, inputs, n_iter=draws, group_shapes=groups)
    return Fit(lambda *pairs: model.predict(None, blocks(*pairs), n_workers=cores()), seconds)


@dataclass(frozen=True, eq=False)
class _Factors(Scorer):
    users: Array
    items: Array

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        return candidates.best(self.users[users.indices] @ self.items.T, users, top)


def als(ratings: CsrMatrix, **settings: Any) -> Fit:
    """On everything rated, like EASE and the choice RBM."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # it has threads of its own
        model = AlternatingLeastSquares(random_state=0, **settings)
        chosen = matrix(ratings, np.ones(ratings.size, np.float32))
        seconds = timed(model.fit, chosen, show_progress=False)
    return Fit(_Factors(model.user_factors, model.item_factors), seconds)


PEERS = {
    "svd": Peer(surprise),
    "svd-tuned": Peer(
        surprise,
        {"reg_all": 0.05, "n_epochs": 60, "lr_all": 0.007},
        {"reg_all": (0.02, 0.035, 0.05, 0.08, 0.11, 0.15, 0.2), "n_epochs": (15, 30, 60, 120)},
    ),
    "svdpp": Peer(surprise, {"algorithm": "SVDpp", "cache_ratings": True}),
    "cmfrec": Peer(
        cmfrec,
        {"lambda_": 0.05, "w_implicit": 0.5, "k": 50},
        {"lambda_": (0.02, 0.035, 0.05, 0.08, 0.12, 0.18, 0.3), "w_implicit": (0.25, 0.5, 1, 2, 4)},
        first=2,
    ),
    "myfm": Peer(myfm, {"rank": 32, "draws": 200}),
    "als": Peer(
        als,
        {"regularization": 30, "factors": 64, "alpha": 2},
        {
            "regularization": (1, 3, 10, 30, 60, 100, 200, 400, 800),
            "factors": (8, 16, 32, 64, 128),
            "alpha": (1, 2, 4, 8, 16, 32),
        },
        first=3,
        metric=NDCG,
    ),
}
