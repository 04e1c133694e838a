"""The settings of training, each declared here and nowhere else."""

from collections.abc import Sequence
from typing import Any, Literal

from rbmrec_cli.errors import UsageError
from rbmrec_cli.options import Options, option

_MOST_STEPS, _MOST_EPOCHS, _MOST = 1000, 100_000, 1e12


def _derived(help: str, shown: str = "from the data", **declared: Any) -> Any:
    """A setting that is None until `training.defaults.resolve` fills it in by its rule."""
    return option(None, help, shown=shown, **declared)


def _members(named: Sequence[str]) -> tuple[str, ...]:
    """In the order of their kinds, whatever order they were named in."""
    from rbmrec_cli.model.members import KINDS

    named = [name.lower() for name in named]
    if not named or not {*named} <= {*KINDS}:
        raise UsageError(f"--members must be some of {','.join(KINDS)}, not {','.join(named)!r}.")
    return tuple(name for name in KINDS if name in named)


class Settings(Options):
    """How to train. The types are those that members and engines see, with every blank filled."""

    preset: str = option(
        "default", "default, fast, or a textbook RBM: binary, dense, softmax.", metavar="NAME"
    )
    members: Sequence[str] = _derived(
        "Which RBMs to train, of users, items, choice and next.", parse=_members
    )
    hidden: int = _derived("Hidden units in each RBM.", min=1, metavar="H")
    k: int = option(
        1, "Gibbs steps in contrastive divergence.", min=1, max=_MOST_STEPS, metavar="K"
    )
    method: Literal["cd", "pcd"] = option(
        "cd", "Start each Gibbs chain at the data (cd), or where it last stopped (pcd)."
    )
    k_schedule: Sequence[int] = option(
        (), "Values of k to take in turn, such as 1,3,5.", min=1, max=_MOST_STEPS
    )
    epochs: int | None = option(
        None, "Run exactly this many epochs.", 1, _MOST_EPOCHS, shown="until validation stalls"
    )
    max_epochs: int = _derived(
        "Stop here, even if validation still gains.", min=1, max=_MOST_EPOCHS
    )
    effort: float = option(
        1.0, "Scales the defaults that decide how long a run takes.", above=0, max=_MOST, flag=False
    )
    patience: int = _derived("Epochs without gain that stop an RBM.", min=1, max=_MOST_EPOCHS)
    keep: Literal["best", "last"] = option("best", "Which epoch's weights stay.")
    average: float = option(
        9.0, "Epochs in the running average of the weights.", above=0, max=_MOST, flag=False
    )
    final_epochs: int = _derived(
        "Epochs at the end that learn from validation too.",
        "1 to 4",
        min=0,
        max=_MOST_EPOCHS,
    )
    batch_size: int = _derived("Rows in each batch.", min=1)

    lr: float = _derived(
        "The learning rate of the users and items RBMs.", "from --hidden", above=0, max=_MOST
    )
    weight_decay: float = option(75.0, "The rating RBMs' weight decay.", min=0, max=_MOST)
    momentum: float = option(0.0, "The rating RBMs' momentum.", min=0, below=1)
    choice_lr: float = _derived(
        "The choice RBM's learning rate.", "from --hidden", above=0, max=_MOST
    )
    choice_weight_decay: float = _derived("The choice RBM's weight decay.", min=0, max=_MOST)
    next_lr: float = _derived("The next RBM's learning rate.", above=0, max=_MOST)
    next_dropout: float = _derived("The next RBM's dropout on its inputs.", min=0, below=1)
    next_hidden: int = _derived(
        "The next RBM's own --hidden.", "that, or from the data", min=1, metavar="H"
    )
    next_batch_size: int = _derived(
        "The next RBM's own --batch-size.", "that, or from the data", min=1
    )
    next_sampled_items: int = _derived(
        "The next RBM's own --sampled-items.", "that, or from the data", min=1, flag=False
    )

    units: Literal["ordinal", "softmax", "binary", "sigmoid"] = option(
        "ordinal", "The rating RBMs' visible units."
    )
    features: int = option(1, "Statistics of an ordinal unit: 1 or 2.", min=1, max=2, metavar="F")
    textbook: bool = option(
        False, "No prior and no gain; learning rate and decay apply to batch means.", flag=False
    )
    conditional: bool = option(
        True, "Condition the hidden units on which columns are rated at all.", flag=False
    )
    sampled_items: int = _derived("Items that the choice and next RBMs draw in each batch.", min=1)
    valid_users: int = option(10_000, "Validate on at most this many users.", min=1)
    stack: Sequence[int] = option((), "Sizes of further layers, such as 64,32.", min=1)
    refit: bool = option(False, "Keep only weights that have learnt the test part.")
    seed: int = option(0, "The seed of the weights and the chains.", min=0)
