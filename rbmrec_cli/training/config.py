"""The settings of a run. A preset is only a set of them."""

import difflib
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import Any

from rbmrec_cli.errors import UsageError

_MOST_STEPS, _MOST_EPOCHS, _MOST_FLOAT = 1000, 100_000, 1e12
_CHOICES = {"keep": ("best", "last"), "units": ("ordinal", "softmax", "binary", "sigmoid")}
_SWITCHES = ("textbook", "conditional", "refit")
_WHOLE_NUMBERS = {
    "hidden": (1, math.inf),  # its limit is one of memory, and depends on the data
    "stack": (1, math.inf),
    "k": (1, _MOST_STEPS),
    "k_schedule": (1, _MOST_STEPS),
    "epochs": (1, _MOST_EPOCHS),
    "max_epochs": (1, _MOST_EPOCHS),
    "final_epochs": (0, _MOST_EPOCHS),
    "patience": (1, _MOST_EPOCHS),
    "batch_size": (1, math.inf),
    "features": (1, 2),
    "sampled_items": (1, math.inf),
    "valid_users": (1, math.inf),
    "seed": (0, math.inf),
    "next_hidden": (1, math.inf),
    "next_batch_size": (1, math.inf),
    "next_sampled_items": (1, math.inf),
}


@dataclass(frozen=True)
class Config:
    """None means "follow the data": see `defaults.resolve`."""

    preset: str = "default"
    members: tuple[str, ...] | None = None
    hidden: int | None = None
    k: int = 1
    k_schedule: tuple[int, ...] = ()
    epochs: int | None = None  # exactly this many; else until validation stalls ...
    max_epochs: int | None = None  # ... or this many have run
    effort: float = 1.0  # scales the defaults that decide how long a run takes
    patience: int | None = None
    keep: str = "best"
    average: float = 9.0  # epochs in the running average of the weights
    final_epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    weight_decay: float = 75.0
    momentum: float = 0.0
    choice_lr: float | None = None
    choice_weight_decay: float | None = None
    next_lr: float | None = None
    next_dropout: float | None = None
    next_hidden: int | None = None  # these three follow `hidden` and the rest, where given
    next_batch_size: int | None = None
    next_sampled_items: int | None = None
    units: str = "ordinal"
    features: int = 1
    textbook: bool = False  # no prior and no gain; step and decay apply to batch means
    conditional: bool = True  # whether the hidden units hear which columns are rated at all
    sampled_items: int | None = None
    valid_users: int = 10_000
    stack: tuple[int, ...] = ()
    refit: bool = False
    seed: int = 0

    @classmethod
    def of(cls, preset: str = "default", **given: Any) -> "Config":
        """A preset's settings, overridden by those of `given` that are not None."""
        if str(preset) not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
        given = {name: _checked(name, it) for name, it in given.items() if it is not None}
        if "k" in given and given.setdefault("k_schedule", ()):
            raise UsageError("--k and --k-schedule conflict. Keep one.")
        if "epochs" in given and (stoppers := sorted(given.keys() & {"max_epochs", "patience"})):
            raise UsageError(f"--epochs and {flag(stoppers[0])} conflict. Keep one.")
        if given.get("refit") and given.get("final_epochs") == 0:
            raise UsageError("--refit learns in the final epochs, so --final-epochs cannot be 0.")
        unless_stopping = {"epochs": None} if given.keys() & {"max_epochs", "patience"} else {}
        return cls.from_json({"preset": preset, **PRESETS[preset], **unless_stopping, **given})

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> "Config":
        lists: dict[str, Any] = {n: tuple(v) for n, v in settings.items() if isinstance(v, list)}
        return cls(**settings | lists)

    def overridden(self) -> list[str]:
        """The settings that are not the preset's own."""
        preset = Config.of(self.preset)
        return [name for name, value in vars(self).items() if value != getattr(preset, name)]

    def as_json(self) -> dict[str, Any]:
        return {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(self).items()}


def flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _checked(name: str, value: Any) -> Any:
    """`value` as the plain Python type of its setting, if it is one that the setting can have."""
    names = [field.name for field in fields(Config)]
    if name not in names:
        guess = "".join(f" Is it {near}?" for near in difflib.get_close_matches(name, names, 1))
        raise UsageError(f"There is no setting {name!r}.{guess}")
    if name == "members":
        return _members(value)
    if name in ("stack", "k_schedule"):
        return tuple(_plain(name, it) for it in (value if _is_list(value) else [value]))
    return _plain(name, value)


def _plain(name: str, value: Any) -> Any:
    number = isinstance(value, Real) and not isinstance(value, bool)
    kind: type = float
    if name in _CHOICES:
        kind, fits, wanted = str, str(value) in _CHOICES[name], " or ".join(_CHOICES[name])
    elif name in _SWITCHES:
        kind, fits, wanted = bool, str(value) in ("True", "False"), "True or False"
    elif name in _WHOLE_NUMBERS:
        kind, (low, high) = int, _WHOLE_NUMBERS[name]
        fits = number and isinstance(value, Integral) and low <= int(value) <= high
        wanted = f"{low} or more" if high == math.inf else f"from {low} to {high:,}"
        wanted = wanted if isinstance(value, Integral) else f"a whole number, {wanted}"
    elif name.endswith("weight_decay"):
        fits, wanted = number and 0 <= value <= _MOST_FLOAT, f"a number from 0 to {_MOST_FLOAT:g}"
    elif name in ("momentum", "next_dropout"):
        fits, wanted = number and 0 <= value < 1, "from 0 up to, but not including, 1"
    else:
        fits = number and 0 < value <= _MOST_FLOAT
        wanted = f"a number above 0, and up to {_MOST_FLOAT:g}"
    if not fits:
        raise UsageError(f"{flag(name)} must be {wanted}, not {value}.")
    return kind(value)


def _members(value: Any) -> tuple[str, ...]:
    """In the order of their kinds, whatever order they were named in."""
    from rbmrec_cli.model.members import KINDS

    named = value if _is_list(value) else str(value).split(",")
    named = [str(name).strip().lower() for name in named]
    if not named or not {*named} <= {*KINDS}:
        raise UsageError(f"--members must be some of {','.join(KINDS)}, not {','.join(named)}.")
    return tuple(name for name in KINDS if name in named)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


_TEXTBOOK = {
    "members": ("users",),
    "textbook": True,
    "conditional": False,
    "keep": "last",
    "average": 1.0,
    "weight_decay": 0.0,
    "hidden": 100,
    "batch_size": 100,
}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "fast": {
        "effort": 0.15,
        "keep": "last",  # so short a run is still gaining, and its validation is too rough to tell
        "weight_decay": 20.0,
        "final_epochs": 0,
        "valid_users": 500,
    },
    "binary": _TEXTBOOK | {"units": "binary", "k": 10, "epochs": 10, "lr": 0.3, "momentum": 0.5},
    "dense": _TEXTBOOK
    | {"units": "sigmoid", "hidden": 1000, "epochs": 500, "batch_size": 200, "lr": 0.3},
    "softmax": _TEXTBOOK
    | {
        "units": "softmax",
        "conditional": True,
        "k_schedule": (1, 3, 5),
        "epochs": 30,
        "lr": 0.02,
        "momentum": 0.9,
        "weight_decay": 0.004,
    },
}
