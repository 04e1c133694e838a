"""Someone described by ratings that the model was not trained on."""

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.rbm.model import Model
from rbmrec_cli.scoring.scorer import Users

_FEW = 10  # with this many ratings, what they say and that they were chosen count alike


def given_emphasis(histories: Ratings, scale: Scale | None) -> Array:
    """How much each rating says about what its owner would choose.

    In a long history, having watched a film says much, whatever the verdict. But someone who
    names a few films and pans one wants fewer like it, so there a low rating counts against.
    """
    if scale is None:
        return np.ones(histories.size, np.float32)
    marks = np.maximum.accumulate([scale.low, min(scale.middle, scale.like_from), scale.like_from])
    liking = np.nan_to_num(np.interp(histories.values, marks, [-1, 0.5, 1]), nan=1)
    heed = _FEW / (_FEW + np.repeat(histories.lengths, histories.lengths))
    return (1 - heed * (1 - liking)).astype(np.float32)


def person(model: Model, history: Ratings, given: dict[int, float]) -> Users:
    """One row of `history`, which may be empty, with `given` added to it or put in its place."""
    kept = history.where(~np.isin(history.indices, list(given)))
    added = _row(np.array([*given], np.int32), np.array([*given.values()]), history.n_columns)
    columns, values = np.append(kept.indices, added.indices), np.append(kept.values, added.values)
    emphasis = np.append(model.blend.recency(kept), given_emphasis(added, model.scale))
    return Users(np.array([UNKNOWN]), _row(columns, values, history.n_columns), emphasis)


def nobody(items: int) -> Ratings:
    return _row(np.empty(0, np.int32), np.empty(0), items)


def _row(columns: Array, values: Array, width: int) -> Ratings:
    return Ratings(np.array([0, len(columns)]), columns, values.astype(np.float32), width)
