"""Model files of earlier formats, brought to the present one as they are read."""

from copy import deepcopy
from typing import Any

from rbmrec_cli.model.problem import Tensors


def from_format_1(header: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Its one ranker was the choice RBM, and the RBM over items had places of its own."""
    header, tensors = deepcopy(header), dict(tensors)
    blend, rbms = header["blend"], header["rbms"]
    blend["repeat_ranking"], blend["ranking"], header["terms"] = None, {"popularity": 1.0}, {}
    blend["short_history_novelty"], blend["rating_term_weights"] = 0.0, {}
    if "choice" in rbms:
        popularity = 1 - blend["trust"] + blend["crowd"]
        blend["ranking"] = {"choice": blend["trust"], "popularity": popularity}
    if "items" in rbms:
        rbms["items"]["fold_in_decay"] = header["fold_in_decay"]
        tensors["bound.items.hidden"] = tensors.pop("serving.item_hidden")
    return header, tensors
