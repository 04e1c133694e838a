"""The settings of one run: a preset's, and the user's over them."""

from dataclasses import asdict
from typing import Any

from rbmrec_cli.errors import UsageError
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import checked, flag


class Config(Settings):
    """A setting that is None follows from the data: see `defaults.resolve`."""

    @classmethod
    def of(cls, preset: str = "default", **given: Any) -> "Config":
        """A preset's settings, overridden by those of `given` that are not None."""
        if str(preset) not in PRESETS:
            raise UsageError(f"There is no preset {preset!r}. Choose from {', '.join(PRESETS)}.")
        given = checked(cls, given)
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
