"""The settings of a run. A preset is only a set of them."""

from dataclasses import asdict, dataclass
from typing import Any

from rbmrec_cli.errors import UsageError

MEMBERS = ("users", "items", "choice")
UNITS = ("ordinal", "softmax", "binary", "sigmoid")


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
    patience: int = 3
    keep: str = "best"
    average: float = 6.0  # epochs in the running average of the weights
    final_epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    weight_decay: float = 80.0
    momentum: float = 0.0
    choice_lr: float | None = None
    choice_weight_decay: float = 48.0
    choice_momentum: float = 0.9
    units: str = "ordinal"
    features: int = 2
    textbook: bool = False  # no prior, gain or centring; step and decay apply to batch means
    conditional: bool = True  # whether the hidden units hear which columns are rated at all
    sampled_items: int | None = None
    valid_users: int = 10_000
    stack: tuple[int, ...] = ()
    refit: bool = False
    seed: int = 0

    @classmethod
    def of(cls, preset: str = "default", **given: Any) -> "Config":
        """A preset's settings, overridden by those of `given` that are not None."""
        if preset not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
        given = {name: value for name, value in given.items() if value is not None}
        if "k" in given and given.setdefault("k_schedule", ()):
            raise UsageError("--k and --k-schedule conflict. Keep one.")
        if "epochs" in given and (stoppers := sorted(given.keys() & {"max_epochs", "patience"})):
            flag = stoppers[0].replace("_", "-")
            raise UsageError(f"--epochs runs exactly that many, so --{flag} cannot apply. Keep one.")
        unless_stopping = {"epochs": None} if given.keys() & {"max_epochs", "patience"} else {}
        settings = {"preset": preset, **PRESETS[preset], **unless_stopping, **given}
        return cls(**{name: tuple(v) if isinstance(v, list) else v for name, v in settings.items()})

    def as_json(self) -> dict[str, Any]:
        return {name: list(v) if isinstance(v, tuple) else v for name, v in asdict(self).items()}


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
    "fast": {"hidden": 64, "features": 1, "max_epochs": 6, "average": 2.0, "final_epochs": 0},
    "binary": _TEXTBOOK | {"units": "binary", "k": 10, "epochs": 10, "lr": 1.0},
    "dense": _TEXTBOOK
    | {"units": "sigmoid", "hidden": 1000, "epochs": 500, "batch_size": 200, "lr": 0.3},
    "softmax": _TEXTBOOK
    | {
        "units": "softmax",
        "conditional": True,
        "k_schedule": (1, 3, 5),
        "epochs": 45,
        "lr": 0.5,
        "momentum": 0.9,
        "weight_decay": 0.002,
    },
}
