"""The settings of a run, with every blank filled in."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Each field is that of `training.config.Config`, as given or as it follows from the data."""

    members: tuple[str, ...]
    k: int
    max_epochs: int
    patience: int
    final_epochs: int
    average: float
    hidden: int
    batch_size: int

    lr: float
    weight_decay: float
    momentum: float
    textbook: bool
    conditional: bool

    choice_lr: float
    choice_weight_decay: float
    sampled_items: int

    next_hidden: int
    next_batch_size: int
    next_sampled_items: int
    next_lr: float
    next_dropout: float
