"""The baselines by name: each is set on validation, and fitted on the ratings before a part."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rbmrec_cli.baselines import counts, ease, neighbours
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
# The largest sets on which a method takes a few seconds, search and all.
_QUICK_EASE_ITEMS, _QUICK_EASE_USERS = 2000, 20_000
_QUICK_INTERACTIONS, _QUICK_CELLS = 2_000_000, 1e9  # cells are users × items
_QUICK_KNN_PAIRS, _QUICK_KNN_ITEMS = 2e7, 20_000  # pairs within each history


class Need(NamedTuple):
    """What a method cannot do without."""

    is_met: Callable[[Dataset], object]
    problem: str


class Method(NamedTuple):
    fit: Callable[[Dataset, Part, FitOptions], Fitted]
    need: Need | None = None


def fit(method: str, dataset: Dataset, part: Part, options: FitOptions) -> Iterator[Fitted]:
    """Fit a baseline, and yield its result, or one for each number of factors of `mf`.

    Args:
        method: A name in `METHODS`.
        dataset: The split data.
        part: The part to be scored. The baseline is fitted on what comes before it.
        options: The baseline's options.
    """
    check(method, dataset)
    if method != "mf" or len(options.factors) == 1:
        return map(partial(_timed, method, dataset, part), [options])
    return (
        replace(_timed(method, dataset, part, replace(options, factors=(n,))), name=f"mf-{n}")
        for n in options.factors
    )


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


def quick(dataset: Dataset, *, include_rated: bool = False) -> list[str]:
    """Return the simple methods, and the strongest for this split that take a few seconds."""
    ratings, n_items = dataset.ratings, len(dataset.catalogue) - dataset.new_items
    countable = ratings.size <= _QUICK_INTERACTIONS and ratings.n_rows * n_items <= _QUICK_CELLS
    invertible = n_items <= _QUICK_EASE_ITEMS and ratings.n_rows <= _QUICK_EASE_USERS
    sparse = np.square(ratings.lengths).sum() <= _QUICK_KNN_PAIRS and n_items <= _QUICK_KNN_ITEMS
    if dataset.split_method == "new-items":
        wanted = {"content": countable}
    elif is_sequential(dataset):
        wanted = {"trending": countable, "transitions": countable, "ease": invertible}
    else:
        wanted = {"ease": invertible, "item-knn": countable and sparse and not invertible}
    wanted["favourites"] = countable and include_rated
    return simple(dataset) + [it for it in wanted if wanted[it] and applies(it, dataset)]


def _timed(method: str, dataset: Dataset, part: Part, options: FitOptions) -> Fitted:
    started = time.perf_counter()
    fitted = METHODS[method].fit(dataset, part, options)
    return replace(fitted, seconds=time.perf_counter() - started)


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

    (factors,) = options.factors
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
    "constant": Method(_constant, _RATINGS),
    "user-mean": Method(_user_mean, _RATINGS),
    "item-mean": Method(_item_mean, _RATINGS),
    "bias": Method(_bias, _RATINGS),
    "popular": Method(_popular),
    "mf": Method(_mf, _RATINGS),
    "autoencoder": Method(_autoencoder, _RATINGS),
    "ease": Method(ease.fit),
    "item-knn": Method(neighbours.fit_item_knn),
    "trending": Method(counts.fit_trending, _DATES),
    "transitions": Method(counts.fit_transitions, _ORDER),
    "favourites": Method(counts.fit_favourites, _REPEATS),
    "content": Method(neighbours.fit_content, _FEATURES),
}
