"""The baselines by name: each is set on validation, and fitted on the ratings before a part."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from rbmrec_cli.baselines import selection
from rbmrec_cli.baselines.bias import BiasScorer
from rbmrec_cli.baselines.ease import Gram, default_penalty
from rbmrec_cli.baselines.fitting import Fitted, Options
from rbmrec_cli.baselines.means import Constant, ItemMean, UserMean, overall_mean
from rbmrec_cli.baselines.popular import Popular
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.scoring.bias import Bias

_SIMPLE = ("constant", "user-mean", "item-mean", "bias", "popular")
_RANKERS = ("popular", "ease")  # they need no ratings
_QUICK_EASE_ITEMS, _QUICK_EASE_USERS = 2000, 20_000


def fit(method: str, dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    """The method's rows, ready to be scored on `part`. Each is fitted as it is asked for."""
    check(method, dataset)
    return _timed(_FITS[method](dataset, part, options))


def check(method: str, dataset: Dataset) -> None:
    """Refuse a method that there is not, or that the data cannot serve."""
    if method not in METHODS:
        raise UsageError(f"There is no baseline {method!r}. Choose from {', '.join(METHODS)}.")
    if not _applies(method, dataset):
        raise RbmrecError(
            f"{method} predicts ratings, and {dataset.name} has none: it is implicit data. "
            f"Use {' or '.join(_RANKERS)}."
        )


def simple(dataset: Dataset) -> list[str]:
    """The methods that need no more than counts and means."""
    return [method for method in _SIMPLE if _applies(method, dataset)]


def cheap(dataset: Dataset, *, include_rated: bool = False) -> list[str]:
    """The methods that `eval` shows."""
    return simple(dataset)


def quick(dataset: Dataset) -> list[str]:
    """The methods that take a few seconds at most on a set of this shape."""
    ratings = dataset.ratings
    small = ratings.n_columns <= _QUICK_EASE_ITEMS and ratings.n_rows <= _QUICK_EASE_USERS
    return simple(dataset) + ["ease"] * small


def _applies(method: str, dataset: Dataset) -> bool:
    return dataset.scale is not None or method in _RANKERS


def _timed(rows: Iterator[Fitted]) -> Iterator[Fitted]:
    started = time.perf_counter()
    for row in rows:
        yield replace(row, seconds=time.perf_counter() - started)
        started = time.perf_counter()


def _constant(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    value, scale = options.value, dataset.scale
    if value is None:
        five_stars = scale and 0 <= scale.low < 3.5 and scale.high == 5
        value = 3.5 if five_stars else overall_mean(dataset.before(part))
    yield Fitted("constant", Constant(value), {"value": value})


def _user_mean(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    yield Fitted("user-mean", UserMean(dataset.before(part)))


def _item_mean(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    yield Fitted("item-mean", ItemMean(dataset.before(part)))


def _bias(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    shrink = Bias.fit(dataset.part(Part.TRAIN), valid=dataset.part(Part.VALID)).shrink
    scorer = BiasScorer(Bias.fit(dataset.before(part), shrink))
    yield Fitted("bias", scorer, {"user_shrink": shrink[0], "item_shrink": shrink[1]})


def _popular(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    yield Fitted("popular", Popular(dataset.before(part)))


def _mf(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    from rbmrec_cli.baselines import mf

    for factors in options.factors:
        learn = partial(mf.learn, factors=factors, seed=options.seed, device=options.device)
        best = selection.best_epoch(learn, dataset, part, options.epochs)
        name = f"mf-{factors}" if len(options.factors) > 1 else "mf"
        settings = {"factors": factors, "epochs": best.epochs}
        yield Fitted(name, best.scorer, settings, curve=best.curve)


def _autoencoder(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    from rbmrec_cli.baselines import autoencoder

    learn = partial(autoencoder.learn, seed=options.seed, device=options.device)
    best = selection.best_epoch(learn, dataset, part, options.epochs)
    settings = {"hidden": autoencoder.HIDDEN, "epochs": best.epochs}
    yield Fitted("autoencoder", best.scorer, settings, curve=best.curve)


def _ease(dataset: Dataset, part: Part, options: Options) -> Iterator[Fitted]:
    penalty = ease_penalty(dataset, options.device)
    scorer = Gram(dataset.before(part), options.device).solve(penalty)
    yield Fitted("ease", scorer, {"lambda": penalty})


def ease_penalty(dataset: Dataset, device: str = "cpu") -> float:
    """The λ with the best validation nDCG."""
    train, evaluator = dataset.part(Part.TRAIN), selection.validation(dataset)
    if not evaluator.relevant.size:
        return default_penalty(train)
    gram = Gram(train, device)
    return selection.climb(
        lambda it: selection.ndcg(evaluator, gram.solve(it)), default_penalty(train)
    )


_FITS: dict[str, Callable[[Dataset, Part, Options], Iterator[Fitted]]] = {
    "constant": _constant,
    "user-mean": _user_mean,
    "item-mean": _item_mean,
    "bias": _bias,
    "popular": _popular,
    "mf": _mf,
    "autoencoder": _autoencoder,
    "ease": _ease,
}
METHODS = tuple(_FITS)
