"""The flags that say how to train, shared by `train` and `tune`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import typer

from rbmrec_cli.cli.options import whole_numbers
from rbmrec_cli.training.config import Config

_DEFAULT = Config()


def _option(metavar: str | None, text: str, default: object = "from the data") -> Any:
    return typer.Option(metavar=metavar, help=f"{text}  [default: {default}]")


@dataclass
class Settings:
    """None is "not given", which leaves the choice to the preset, and then to the data."""

    preset: Annotated[
        str | None,
        _option("NAME", "default, fast, or a textbook RBM: binary, dense, softmax.", "default"),
    ] = None
    members: Annotated[
        str | None, _option("LIST", "Which RBMs to train, of users, items, choice and next.")
    ] = None
    hidden: Annotated[int | None, _option("H", "Hidden units in each RBM.")] = None
    k: Annotated[int | None, _option("K", "Gibbs steps in contrastive divergence.", 1)] = None
    k_schedule: Annotated[
        str | None, typer.Option(metavar="LIST", help="Values of k to take in turn, such as 1,3,5.")
    ] = None
    epochs: Annotated[
        int | None, _option("N", "Run exactly this many.", "until validation stalls")
    ] = None
    max_epochs: Annotated[int | None, _option("N", "Stop here even if it has not.")] = None
    patience: Annotated[int | None, _option("N", "Epochs without gain that stop a member.")] = None
    keep: Annotated[
        Literal["best", "last"] | None, _option(None, "Which epoch's weights stay.", _DEFAULT.keep)
    ] = None
    final_epochs: Annotated[
        int | None,
        _option("N", "Epochs at the end that learn from validation too.", "3, or 0 with --epochs"),
    ] = None
    batch_size: Annotated[int | None, _option("N", "Rows in each step.")] = None
    lr: Annotated[float | None, _option("X", "The rating RBMs' step.", "from H")] = None
    weight_decay: Annotated[
        float | None, _option("X", "The rating RBMs' decay.", f"{_DEFAULT.weight_decay:g}")
    ] = None
    momentum: Annotated[
        float | None, _option("X", "The rating RBMs' momentum.", f"{_DEFAULT.momentum:g}")
    ] = None
    choice_lr: Annotated[float | None, _option("X", "The choice RBM's step.", "from H")] = None
    choice_weight_decay: Annotated[float | None, _option("X", "The choice RBM's decay.")] = None
    next_lr: Annotated[float | None, _option("X", "The next RBM's step.")] = None
    next_dropout: Annotated[
        float | None, _option("X", "The share of its inputs' elements that the next RBM drops.")
    ] = None
    next_hidden: Annotated[
        int | None, _option("H", "The next RBM's own --hidden.", "that, or from the data")
    ] = None
    next_batch_size: Annotated[
        int | None, _option("N", "The next RBM's own --batch-size.", "that, or from the data")
    ] = None
    units: Annotated[
        Literal["ordinal", "softmax", "binary"] | None,
        _option(None, "The rating RBMs' visible units.", _DEFAULT.units),
    ] = None
    features: Annotated[
        int | None, _option("F", "Statistics of an ordinal unit: 1 or 2.", _DEFAULT.features)
    ] = None
    sampled_items: Annotated[
        int | None, _option("N", "Items that the choice and next RBMs draw in each step.")
    ] = None
    valid_users: Annotated[
        int | None, _option("N", "Validate on at most this many users.", _DEFAULT.valid_users)
    ] = None
    stack: Annotated[
        str | None, typer.Option(metavar="LIST", help="Sizes of further layers, such as 64,32.")
    ] = None
    seed: Annotated[int | None, _option("N", "For the weights and the chains.", 0)] = None

    def given(self) -> dict[str, Any]:
        given = asdict(self)
        given["k_schedule"] = whole_numbers(self.k_schedule, "--k-schedule")
        given["stack"] = whole_numbers(self.stack, "--stack")
        return {name: value for name, value in given.items() if value is not None}
