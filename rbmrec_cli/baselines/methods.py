"""The baselines by name: each is set on validation, and fitted on the ratings before a part."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rbmrec_cli.baselines import als, counts, ease, neighbours
from rbmrec_cli.baselines.fitting import FitOptions, Fitted, best_epoch
from rbmrec_cli.baselines.histories import is_sequential
from rbmrec_cli.baselines.simple import (
    BiasScorer,
    Constant,
    ItemMean,
    Popular,
    UserMean,
    overall_mean,
)
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.model.bias import Bias

_SIMPLE = ("constant", "user-mean", "item-mean", "bias", "popular")
# Pairs of items within each history: those that item-knn counts in a moment, and in some minutes.
_FEW_PAIRS, _MOST_PAIRS = 2e7, 5e9


class Need(NamedTuple):
    """What a method cannot do without."""

    is_met: Callable[[Dataset], object]
    problem: str


class Method(NamedTuple):
    fit: Callable[[Dataset, Part, FitOptions], Fitted]
    need: Need | None = None
    searches: bool = False  # whether it takes `FitOptions.settings`, in place of its own search
    counts: bool = False  # whether a default model takes these same counts from all of its input

    @property
    def rates(self) -> bool:
        return self.need is _RATINGS


def fit(method: str, dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    """Fit a baseline.

    Args:
        method: A name in `METHODS`.
        dataset: The split data.
        part: The part to be scored. The baseline is fitted on what comes before it.
        options: The baseline's options.
    """
    check(method, dataset)
    started = time.perf_counter()
    fitted = METHODS[method].fit(dataset, part, options)
    return replace(fitted, seconds=time.perf_counter() - started)


def check(method: str, dataset: Dataset) -> None:
    """Raise an error if there is no such method, or if the data lacks what it needs."""
    if method not in METHODS:
        raise UsageError(f"There is no baseline {method!r}. Choose from {', '.join(METHODS)}.")
    if (need := METHODS[method].need) and not need.is_met(dataset):
        others = " or ".join(it for it in METHODS if applies(it, dataset))
        raise RbmrecError(f"{method} {need.problem.format(dataset.name)}. Use {others}.")


def applies(method: str, dataset: Dataset) -> bool:
    need = METHODS[method].need
    return need is None or bool(need.is_met(dataset))


def simple(dataset: Dataset) -> list[str]:
    """Return the methods that need only totals and means, and that apply to `dataset`."""
    return [method for method in _SIMPLE if applies(method, dataset)]


def contenders(dataset: Dataset, *, include_rated: bool = False) -> list[str]:
    """Return the methods that may be the strongest on this split, the likeliest last."""
    is_cold, is_later = dataset.split_method == "new-items", is_sequential(dataset)
    invertible = len(dataset.catalogue) - dataset.new_items <= ease.TOP_ITEMS
    pairs = np.square(dataset.ratings.lengths).sum()
    wanted = {
        "als": not is_cold,
        "trending": is_later,
        "transitions": is_later,
        "item-knn": not is_cold and pairs <= (_FEW_PAIRS if invertible else _MOST_PAIRS),
        "ease" if invertible else "ease-top": not is_cold,
        "content": is_cold,
        "favourites": include_rated,
    }
    return simple(dataset) + [it for it in wanted if wanted[it] and applies(it, dataset)]


def _constant(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    value, scale = options.value, dataset.scale
    if value is None:
        five_stars = scale and 0 <= scale.low < 3.5 and scale.high == 5
        value = 3.5 if five_stars else overall_mean(dataset.before(part))
    return Fitted("constant", Constant(value), {"value": value})


def _user_mean(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    return Fitted("user-mean", UserMean(dataset.before(part)))


def _item_mean(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    return Fitted("item-mean", ItemMean(dataset.before(part)))


def _bias(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    shrink = Bias.fit(dataset.part(Part.TRAIN), valid=dataset.part(Part.VALID)).shrink
    scorer = BiasScorer(Bias.fit(dataset.before(part), shrink))
    return Fitted("bias", scorer, {"user_shrink": shrink[0], "item_shrink": shrink[1]})


def _popular(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    return Fitted("popular", Popular(dataset.before(part)))


def _mf(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    from rbmrec_cli.baselines.factors import learn_mf

    factors = options.factors
    learn = partial(learn_mf, factors=factors, seed=options.seed, device=options.device)
    best = best_epoch(learn, dataset, part, options.epochs)
    return Fitted("mf", best.scorer, {"factors": factors, "epochs": best.epochs}, curve=best.curve)


def _autoencoder(dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    from rbmrec_cli.baselines.factors import HIDDEN, learn_autoencoder

    learn = partial(learn_autoencoder, seed=options.seed, device=options.device)
    best = best_epoch(learn, dataset, part, options.epochs)
    settings = {"hidden": HIDDEN, "epochs": best.epochs}
    return Fitted("autoencoder", best.scorer, settings, curve=best.curve)


_RATINGS = Need(lambda it: it.scale, "predicts ratings, and {} has none: it is implicit data")
_DATES = Need(lambda it: it.has_dates, "needs dates, and {} was prepared without any")
_ORDER = Need(lambda it: it.dated, "needs dates or positions, and {} was prepared without any")
_REPEATS = Need(lambda it: it.repeats, "counts repeats, and {} was prepared without --repeats")
_FEATURES = Need(
    lambda it: it.catalogue.features, "needs item features, and {} has none: see prepare --titles"
)

METHODS = {
    "constant": Method(_constant, _RATINGS, counts=True),
    "user-mean": Method(_user_mean, _RATINGS, counts=True),
    "item-mean": Method(_item_mean, _RATINGS, counts=True),
    "bias": Method(_bias, _RATINGS, counts=True),
    "popular": Method(_popular, counts=True),
    "als": Method(als.fit, _RATINGS, searches=True),
    "mf": Method(_mf, _RATINGS),
    "autoencoder": Method(_autoencoder, _RATINGS),
    "ease": Method(ease.fit, searches=True),
    "ease-top": Method(partial(ease.fit, most_items=ease.TOP_ITEMS), searches=True),
    "item-knn": Method(neighbours.fit_item_knn, searches=True),
    "trending": Method(counts.fit_trending, _DATES, searches=True, counts=True),
    "transitions": Method(counts.fit_transitions, _ORDER, searches=True, counts=True),
    "favourites": Method(counts.fit_favourites, _REPEATS, searches=True, counts=True),
    "content": Method(neighbours.fit_content, _FEATURES, searches=True),
}
