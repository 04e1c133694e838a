"""The one evaluator. A scorer sees the ratings before a split, and never the split itself."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.evaluation import metrics
from rbmrec_cli.evaluation.metrics import PerUser
from rbmrec_cli.model.lists import NOTHING
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import UNRATED, Candidates, Scorer, Users, blocks

TOP = 10
Metrics = dict[str, float | None]


@dataclass(frozen=True, eq=False)
class Predictions:
    """What a scorer predicted for the held-out ratings."""

    ratings: Array | None  # one for each held-out rating
    likes: Array | None  # the same, as P(like), from a model that only says yes or no
    items: Array | None  # (users, top); NOTHING for a user with nothing to find


@dataclass(frozen=True, eq=False)
class Scores:
    metrics: Metrics  # every metric, None where it does not apply
    per_user: dict[str, PerUser]


@dataclass(frozen=True, eq=False)
class Evaluator:
    users: Users  # those with a held-out rating, and their ratings before the split
    held_out: CsrMatrix  # a row for each of them, with each pair once
    scale: Scale | None
    candidates: Candidates = UNRATED
    repeats: bool = False  # whether a held-out pair may be in its user's history too
    shares: Array | None = None  # (items,) the share of all users who have each before the split

    @classmethod
    def of(
        cls, dataset: Dataset, part: Part, limit: int | None = None, *, include_rated: bool = False
    ) -> "Evaluator":
        """Return the evaluator of one part of a dataset.

        Args:
            dataset: The split data.
            part: The held-out part to score.
            limit: If given, a fixed sample of at most this many users is scored.
            include_rated: Whether a list may hold items of the user's history.
        """
        held_out, inputs = dataset.part(part), dataset.before(part)
        indices = np.flatnonzero(held_out.lengths)
        indices = indices[_sample(len(indices), limit)]
        if dataset.repeats:
            held_out, inputs = held_out.distinct(), inputs.distinct()
        return cls(
            users_before(dataset, part, indices),
            held_out.take(indices),
            dataset.scale,
            candidates_of(dataset, part, include_rated),
            dataset.repeats,
            inputs.column_counts.clip(1) / max(1, np.count_nonzero(inputs.lengths)),
        )

    @cached_property
    def rated(self) -> CsrMatrix:
        return self.held_out.rated()

    @cached_property
    def chosen(self) -> CsrMatrix:
        """The held-out pairs that a list could find, whatever their rating."""
        held_out = self.held_out
        findable = self.candidates.allowed(held_out.n_columns)[held_out.indices]
        if self.repeats:
            findable &= ~np.isin(held_out.keys, self.candidates.skipped(self.users).keys)
        return held_out.where(findable)

    @cached_property
    def relevant(self) -> CsrMatrix:
        """What a list should find: the likes among `chosen`, or all of it on implicit data."""
        chosen = self.chosen
        return chosen.where(chosen.values >= self.scale.like_from) if self.scale else chosen

    @cached_property
    def ranked(self) -> Array:
        """The rows of the users who have something to find."""
        return np.flatnonzero(self.relevant.lengths)

    def evaluate(self, scorer: Scorer, *tops: int) -> Scores:
        """Every metric, at each list length of `tops`, or at `TOP`."""
        return self.score(self.predict(scorer, max(tops, default=TOP)), *tops)

    def predict(self, scorer: Scorer, top: int = TOP) -> Predictions:
        """Predict the held-out ratings, and make lists of length `top`, or none for 0.

        A block's ratings and lists are made together, since they share their work.
        """
        if not self.scale:
            return Predictions(None, None, self.lists(scorer, top) if top else None)
        forecasts, lists = [], []
        for rows in blocks(len(self.users), self.rated.n_columns, top):
            users = self.users.take(rows)
            if forecast := scorer.predict(users, _blank(self.rated.take(rows))):
                forecasts.append(forecast)
            if top and len(self.ranked) and (own := scorer.rank(users, top, self.candidates)):
                lists.append(np.where(self.relevant.lengths[rows, None], own.items, NOTHING))
        ratings = _joined([it.ratings.clip(self.scale.low, self.scale.high) for it in forecasts])
        likes = _joined([it.likes for it in forecasts if it.likes is not None])
        return Predictions(ratings, likes, _joined(lists))

    def predict_ratings(self, scorer: Scorer) -> tuple[Array | None, Array | None]:
        """Each held-out rating as predicted, and its P(like) if the scorer is binary."""
        found = self.predict(scorer, top=0)
        return found.ratings, found.likes

    def lists(self, scorer: Scorer, top: int = TOP) -> Array | None:
        ranked, n_items = self.ranked, self.held_out.n_columns
        items = np.full((len(self.users), min(top, n_items)), NOTHING, np.int32)
        for rows in blocks(len(ranked), n_items, top):
            lists = scorer.rank(self.users.take(ranked[rows]), top, self.candidates)
            if lists is None:
                return None
            items[ranked[rows]] = lists.items
        return items if len(ranked) else None

    def score(self, predictions: Predictions, *tops: int) -> Scores:
        tops = tops or (TOP,)
        values: Metrics = dict.fromkeys(metrics.metric_names(*tops))
        per_user: dict[str, PerUser] = {}
        if self.scale and predictions.ratings is not None:
            middle = self.scale.middle
            if predictions.likes is None:
                yes = predictions.ratings >= self._like_threshold(middle)
            else:
                yes = predictions.likes >= 0.5
            wrong_side = yes != (self.rated.values >= middle)
            per_user |= metrics.rating_metrics(self.rated, predictions.ratings, wrong_side)
        if predictions.items is not None:
            n_candidates = int(self.candidates.allowed(self.held_out.n_columns).sum())
            for top in tops:
                items = predictions.items[:, :top]
                per_user |= metrics.ranking_metrics(items, self.relevant, top)
                values[f"coverage@{top}"] = metrics.coverage(items, n_candidates)
                if self.shares is not None:
                    per_user[f"novelty@{top}"] = metrics.novelty(items, self.shares)
        return Scores(values | {name: tally.value() for name, tally in per_user.items()}, per_user)

    def _like_threshold(self, middle: float) -> float:
        """The predicted rating from which a like is likelier than not.

        It lies midway between the levels on either side of `middle`: at 2.5 stars in 5, and at
        0.5 on a scale of 0 and 1.
        """
        levels = np.concatenate([self.users.histories.values, self.rated.values])
        highest_dislike = levels.max(initial=-np.inf, where=levels < middle)
        lowest_like = levels.min(initial=np.inf, where=levels >= middle)
        gap = highest_dislike, lowest_like
        return float(np.mean(gap)) if np.isfinite(gap).all() else middle


def users_before(dataset: Dataset, part: Part, indices: Array) -> Users:
    """Return some users' histories and query times, as they are when `part` is scored."""
    histories, query_time = dataset.histories(part, indices), None
    if dataset.has_dates and dataset.split_method != "time":
        query_time = _last_times(histories, dataset, part)
    if dataset.fold_in is not None:  # a held-out user is new to whatever was fitted
        indices = np.where(dataset.before(part).lengths[indices] > 0, indices, UNKNOWN)
    return Users(indices, histories, query_time=query_time)


def candidates_of(dataset: Dataset, part: Part, include_rated: bool = False) -> Candidates:
    """The items that may be listed as `part` is scored."""
    among_themselves = dataset.split_method == "new-items"
    allowed = dataset.part(part).column_counts > 0 if among_themselves else dataset.listable
    return Candidates.among(allowed, include_rated=include_rated)


def sampled_loss(scorer: ModelScorer, evaluator: Evaluator, seed: int) -> PerUser:
    """Return the loss that tutorials report for a binary RBM.

    It compares one Gibbs step from each user's history with their held-out likes.
    """
    rng, query = np.random.default_rng(seed), scorer.query(evaluator.users)
    likes = scorer.model.blend.likes(scorer.predictions(query, evaluator.rated, rng))
    return per_user_error(evaluator, rng.random(len(likes)) < likes)


def per_user_error(evaluator: Evaluator, yes: Array | bool) -> PerUser:
    """The share of wrong answers, averaged over users rather than over ratings."""
    assert evaluator.scale
    truth = evaluator.rated
    wrong = truth.row_sums((truth.values >= evaluator.scale.middle) != yes)
    return PerUser(wrong / truth.lengths.clip(1), truth.lengths > 0)


def _sample(count: int, limit: int | None) -> Array:
    """Evenly spread positions. No generator is involved, so the sample never changes."""
    size = min(count, limit or count)
    return np.arange(size) * count // max(1, size)


def _last_times(histories: CsrMatrix, dataset: Dataset, part: Part) -> Array:
    """The last time in each history, or for an empty one the end of all the inputs."""
    assert histories.times is not None and dataset.ratings.times is not None
    end = dataset.ratings.times.max(initial=0, where=dataset.parts < part)
    times, filled = np.full(histories.n_rows, end), histories.lengths > 0
    times[filled] = histories.times[histories.indptr[1:][filled] - 1]
    return times


def _joined(arrays: list[Array]) -> Array | None:
    return np.concatenate(arrays) if arrays else None


def _blank(pairs: CsrMatrix) -> CsrMatrix:
    """The pairs alone, without their ratings, times and weights."""
    unrated = np.full(pairs.size, np.nan, np.float32)
    return CsrMatrix(pairs.indptr, pairs.indices, unrated, pairs.n_columns)
