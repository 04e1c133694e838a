"""The settings that follow from the data's shape, and the limit on a model's size."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import flag
from rbmrec_cli.training.config import Config

_WEIGHT_BUDGET = 0.6e9  # bytes, for the default size. Training holds about `_COPIES` of them
_COPIES = 6
_MEMORY_LIMIT = 64e9
_SMALLEST, _LARGEST = 32, 320
_TOO_FEW, _LARGE = 100, 5_000_000  # interactions
_STEADY_MULTIPLE, _UNSTEADY = 14, 0.5  # tuned on MovieLens 1M and Last.fm: see `_steadiness`
# The next RBM's, tuned on the validation parts of Amazon Beauty, MovieLens 1M and Online Retail.
_NEXT_LARGEST, _NEXT_SAMPLED_ITEMS, _NEXT_LR = 128, 480, 0.04
_BESIDE_CHOICE = 256  # sampled items: with a third of the blend's weight, more do not show
_NEXT_BATCH_INTERACTIONS, _NEXT_LEAST_BATCHES = 2000, 40
_GPU_BATCH_FACTOR = 2  # at 4, the RBM over items diverges on MovieLens 1M
_GPU_NEXT_INTERACTIONS, _GPU_NEXT_BATCHES = 32_000, 100
Number = TypeVar("Number", int, float)


def members(config: Config, observed: Observed) -> tuple[str, ...]:
    """Return the members that `config` names, or else the default ones for this data."""
    if not observed.events.size:
        raise RbmrecError("The training part is empty. Prepare the data with other --ratios.")
    able = [name for name, kind in KINDS.items() if not kind.obstacle(observed)]
    for name in config.members or ():
        if name not in able:
            raise RbmrecError(
                f"This data {KINDS[name].obstacle(observed)}, so only the {' and '.join(able)} "
                "RBMs can learn from it. Leave out --members and --preset."
            )
    return tuple(config.members or (name for name in able if KINDS[name].is_default(observed)))


def resolve(
    config: Config, observed: Observed, *, gpu: bool = False, final_passes: int = 1
) -> tuple[Settings, list[str]]:
    """Fill in the settings that follow from the data, and return them with any notes.

    With `gpu` the batches are larger, since there a small one takes nearly as long. The final
    epochs are shared among the `final_passes`, each of which learns one more held-out part.
    """
    names, hidden, notes = _sized(config, observed)
    if config.method == "pcd" and not any("method" in KINDS[name].reads for name in names):
        raise RbmrecError(
            f"--method pcd is for the rating and choice RBMs, and this run trains only "
            f"{' and '.join(names)}. Leave it out, or name the choice RBM in --members."
        )
    train = observed.pairs
    if train.size < _TOO_FEW or train.size < 2 * train.n_rows:
        notes.append(
            f"{train.size:,} ratings from {train.n_rows:,} users are too little to learn from: "
            "expect about what averages and popularity give."
        )
    batch = _batch_size(train, names)
    # A step follows a batch's sum, so a batch far larger than the default would overshoot.
    caution = math.sqrt(min(1, max(100, batch) / (config.batch_size or batch)))
    batch = _batch_size(train, names, _GPU_BATCH_FACTOR) if gpu else batch
    next_batch = _next_batch(observed.events, gpu)
    next_sampled = _BESIDE_CHOICE if "choice" in names else _NEXT_SAMPLED_ITEMS
    sampled_items = config.sampled_items or _sampled_items(train, config.effort)
    steadiness = _steadiness(train, sampled_items)
    if steadiness < _UNSTEADY and any("choice_lr" in KINDS[name].reads for name in names):
        notes.append(
            f"--sampled-items {sampled_items:,} is few for histories of {train.mean_length:,.0f} "
            f"items. The choice RBM learns more slowly, and less well, than with "
            f"{math.ceil(_STEADY_MULTIPLE * train.mean_length):,} or more."
        )
    settings = replace(
        config,
        members=names,
        k=max(config.k_schedule, default=config.k),
        max_epochs=config.epochs or config.max_epochs or _max_epochs(train, config.effort),
        patience=config.patience or _patience(observed),
        final_epochs=_either(config.final_epochs, _final_epochs(config, observed, final_passes))
        or 3 * config.refit,
        hidden=hidden,
        batch_size=config.batch_size or batch,
        lr=config.lr or _rounded(0.012 * caution * (192 / max(32, hidden)) ** 0.45),
        choice_lr=config.choice_lr or _rounded(0.02 * steadiness * (256 / max(32, hidden)) ** 0.5),
        choice_weight_decay=_either(
            config.choice_weight_decay, _choice_decay(train, config.effort)
        ),
        sampled_items=min(train.n_columns, sampled_items),
        next_hidden=config.next_hidden or config.hidden or min(hidden, _NEXT_LARGEST),
        next_batch_size=config.next_batch_size or config.batch_size or next_batch,
        next_sampled_items=config.next_sampled_items or config.sampled_items or next_sampled,
        next_lr=config.next_lr or _NEXT_LR,
        next_dropout=_either(config.next_dropout, _next_dropout(train)),
    )
    return settings, notes


def unread(config: Config, settings: Settings) -> list[str]:
    """A note on each setting that was given, and that none of the members reads."""
    read = {setting for name in settings.members for setting in KINDS[name].reads}
    others = {setting for kind in KINDS.values() for setting in kind.reads} - read
    return [
        f"{flag(setting)} has no effect: it is not a setting of {' or '.join(settings.members)}."
        for setting in config.overridden()
        if setting in others
    ]


def _sized(config: Config, observed: Observed) -> tuple[tuple[str, ...], int, list[str]]:
    """The members that fit in memory, and their number of hidden units."""
    sizes = {name: 4 * KINDS[name].size(observed) for name in members(config, observed)}
    notes: list[str] = []
    smallest = config.hidden or _SMALLEST
    budget = _WEIGHT_BUDGET if config.hidden is None else _MEMORY_LIMIT / _COPIES
    if config.members is None and sum(sizes.values()) * smallest > budget:
        for name in [name for name in sizes if KINDS[name].rows == "items"]:
            del sizes[name]
            notes.append(
                f"The RBM over {name} is left out: with so many users it would be too large."
            )
    natural = min(_LARGEST * math.sqrt(config.effort), math.sqrt(observed.pairs.size) / 1.5)
    natural = 16 * math.ceil(natural / 16)
    affordable = int(_WEIGHT_BUDGET / sum(sizes.values())) // 16 * 16
    hidden = config.hidden or max(_SMALLEST, min(natural, affordable))
    is_sized = any("next_hidden" not in KINDS[name].reads for name in sizes)
    if config.hidden is None and hidden < (natural if is_sized else min(natural, _NEXT_LARGEST)):
        notes.append(f"Each RBM has {hidden} hidden units, to fit in memory. --hidden sets more.")
    _check_memory(hidden, sum(sizes.values()), config.stack)
    return tuple(sizes), hidden, notes


def _check_memory(hidden: int, bytes_per_unit: int, stack: Sequence[int]) -> None:
    stacked = sum(4 * low * high for low, high in zip((hidden, *stack), stack, strict=False))
    needed = _COPIES * (hidden * bytes_per_unit + stacked)
    if needed > _MEMORY_LIMIT:
        raise RbmrecError(
            f"With {hidden:,} hidden units, training on this data needs about {needed / 1e9:,.0f} "
            f"GB of memory, and the limit is {_MEMORY_LIMIT / 1e9:.0f} GB. Lower --hidden"
            f"{' or --stack' * bool(stack)}, or name fewer --members."
        )


def _max_epochs(train: CsrMatrix, effort: float) -> int:
    """A larger set takes more steps in an epoch, and so needs fewer epochs."""
    return round(min(60, max(2, effort * max(8, 25 * (1e6 / train.size) ** 0.4))))


def _patience(observed: Observed) -> int:
    """More for small data, whose scores are noisy, unless they are too noisy to wait for."""
    if observed.split_method == "time" and not observed.scale:
        return 3
    return round(min(8, max(3, 3 * (5e5 / observed.pairs.size) ** 0.4)))


def _final_epochs(config: Config, observed: Observed, passes: int) -> int:
    """More where the held-out parts are the newest data, but in a short run or on a large log."""
    if config.textbook:
        return 0
    if config.epochs or config.effort < 1:
        return 1
    if not observed.sequential:
        return 3
    return (4 if observed.events.size < _LARGE else 2) // passes


def _batch_size(train: CsrMatrix, names: tuple[str, ...], factor: int = 1) -> int:
    """An epoch of few steps is unstable, and one of very many is slow."""
    rows = [_n_items(train) if KINDS[name].rows == "items" else train.n_rows for name in names]
    return round(max(10, factor * min(96, min(rows) / 40), min(1000, max(rows) / 1000)))


def _choice_decay(train: CsrMatrix, effort: float) -> float:
    """Less in a short run, which ends before it can overfit."""
    per_item = train.size / _n_items(train)
    return _rounded(0.4 * math.sqrt(effort) * train.mean_length**0.6 * per_item**0.3)


def _sampled_items(train: CsrMatrix, effort: float) -> int:
    """How many items the choice RBM draws per batch: enough to keep its cost with the ratings."""
    return round(max(256, math.sqrt(effort) * max(25 * train.size, 3e7) / train.n_rows))


def _steadiness(train: CsrMatrix, sampled_items: int) -> float:
    """Return the share of its learning rate at which the choice RBM stays stable.

    A batch's rows share their sampled items, so that noise does not average out. It grows as the
    sample shrinks towards the length of a history.
    """
    if sampled_items >= _n_items(train):
        return 1.0
    return min(1, sampled_items / (_STEADY_MULTIPLE * train.mean_length))


def _next_batch(events: CsrMatrix, gpu: bool) -> int:
    interactions = min(_NEXT_BATCH_INTERACTIONS, events.size / _NEXT_LEAST_BATCHES)
    if gpu:
        interactions = max(
            interactions, min(_GPU_NEXT_INTERACTIONS, events.size / _GPU_NEXT_BATCHES)
        )
    return max(1, round(interactions / events.mean_length))


def _next_dropout(train: CsrMatrix) -> float:
    """More where an item has few interactions to learn from."""
    per_item = train.size / _n_items(train)
    return _rounded(min(0.6, max(0.15, 0.6 * (per_item / 12) ** -0.33)))


def _n_items(train: CsrMatrix) -> int:
    """Those with an interaction: a titles file may bring any number of others."""
    return int(np.count_nonzero(train.column_counts))


def _either(given: Number | None, default: Number) -> Number:
    return default if given is None else given


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
