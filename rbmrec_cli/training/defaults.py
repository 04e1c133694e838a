"""The settings that follow from the data's shape, and the limit on a model's size."""

import math
from dataclasses import replace
from typing import TypeVar

from rbmrec_cli.data.ratings import Ratings
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.rbm.units import Units
from rbmrec_cli.training.config import MEMBERS, Config

_WEIGHT_BUDGET = 0.6e9  # bytes, for the default size. Training holds about `_COPIES` of them
_COPIES = 6
_MEMORY_LIMIT = 64e9
_SMALLEST, _LARGEST = 32, 320
_TOO_FEW = 100
Number = TypeVar("Number", int, float)


def _members(config: Config, train: Ratings) -> tuple[str, ...]:
    if not train.size:
        raise RbmrecError("The training part is empty. Prepare the data with other --ratios.")
    if train.rated().size:
        return config.members or MEMBERS
    if config.members not in (None, ("choice",)):
        raise RbmrecError(
            "This data has no ratings, so only the choice RBM can learn from it. "
            "Leave out --members and --preset."
        )
    return ("choice",)


def resolve(config: Config, train: Ratings, units: Units | None) -> tuple[Config, list[str]]:
    """`config` with every blank filled in, and what the user should be told of it."""
    chosen, notes = _members(config, train), []
    groups = units.features + 1 if units else 0
    # Bytes per hidden unit. The RBM over items also keeps every item's hidden state.
    sizes = {
        "users": groups * train.n_columns,
        "items": groups * train.n_rows,
        "choice": train.n_columns,
    }
    sizes = {name: 4 * (sizes[name] + train.n_columns * (name == "items")) for name in chosen}
    smallest = config.hidden or _SMALLEST
    budget = _WEIGHT_BUDGET if config.hidden is None else _MEMORY_LIMIT / _COPIES
    if config.members is None and "items" in sizes and sum(sizes.values()) * smallest > budget:
        del sizes["items"]
        notes.append("The RBM over items is left out: with so many users it would be too large.")
    natural = min(_LARGEST, 16 * math.ceil(math.sqrt(train.size) / 24))
    affordable = int(_WEIGHT_BUDGET / sum(sizes.values())) // 16 * 16
    hidden = config.hidden or max(_SMALLEST, min(natural, affordable))
    if config.hidden is None and hidden < natural:
        notes.append(f"Each RBM has {hidden} hidden units, to fit in memory. --hidden sets more.")
    _check_memory(hidden, sum(sizes.values()), config.stack)
    if train.size < _TOO_FEW or train.size < 2 * train.n_rows:
        notes.append(
            f"{train.size:,} ratings from {train.n_rows:,} users are too little to learn from: "
            "expect about what averages and popularity give."
        )
    stops = config.epochs is None and not config.textbook
    batch = _batch_size(train, tuple(sizes))
    # A step follows a batch's sum, so a batch far larger than the default would overshoot.
    caution = math.sqrt(min(1, max(100, batch) / (config.batch_size or batch)))
    config = replace(
        config,
        members=tuple(sizes),
        hidden=hidden,
        k=max(config.k_schedule, default=config.k),
        max_epochs=config.epochs or config.max_epochs or _max_epochs(train, config.effort),
        final_epochs=_either(config.final_epochs, 3 * stops) or 3 * config.refit,
        batch_size=config.batch_size or batch,
        patience=config.patience or round(min(8, max(3, 3 * (5e5 / train.size) ** 0.4))),
        lr=config.lr or _rounded(0.01 * caution * (192 / max(32, hidden)) ** 0.45),
        choice_lr=config.choice_lr or _rounded(0.02 * (256 / max(32, hidden)) ** 0.5),
        choice_weight_decay=_either(config.choice_weight_decay, _choice_decay(train)),
        sampled_items=min(
            train.n_columns, config.sampled_items or _sampled_items(train, config.effort)
        ),
    )
    return config, notes


def _check_memory(hidden: int, bytes_per_unit: int, stack: tuple[int, ...]) -> None:
    stacked = sum(4 * low * high for low, high in zip((hidden, *stack), stack, strict=False))
    needed = _COPIES * (hidden * bytes_per_unit + stacked)
    if needed > _MEMORY_LIMIT:
        raise RbmrecError(
            f"With {hidden:,} hidden units, training on this data needs about {needed / 1e9:,.0f} "
            f"GB of memory, and the limit is {_MEMORY_LIMIT / 1e9:.0f} GB. Lower --hidden"
            f"{' or --stack' * bool(stack)}, or name fewer --members."
        )


def _max_epochs(train: Ratings, effort: float) -> int:
    """A larger set takes more steps in an epoch, and so needs fewer epochs."""
    return round(min(60, max(2, effort * max(8, 30 * (1e6 / train.size) ** 0.4))))


def _batch_size(train: Ratings, members: tuple[str, ...]) -> int:
    """An epoch of few steps is unstable, and one of very many is slow."""
    rows = [train.n_columns if name == "items" else train.n_rows for name in members]
    return round(max(10, min(100, min(rows) / 40), min(1000, max(rows) / 1000)))


def _choice_decay(train: Ratings) -> float:
    return _rounded(0.4 * train.mean_length**0.6 * (train.size / train.n_columns) ** 0.3)


def _sampled_items(train: Ratings, effort: float) -> int:
    """How many items the choice RBM draws per batch: enough to keep its cost with the ratings."""
    return round(max(256, math.sqrt(effort) * max(25 * train.size, 3e7) / train.n_rows))


def _either(given: Number | None, default: Number) -> Number:
    return default if given is None else given


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
