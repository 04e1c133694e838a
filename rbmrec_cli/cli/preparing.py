"""What `fetch`, `prepare` and `datasets` share: describing a set."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.output import Output

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset

_BAR_WIDTH = 30


def announce(dataset: "Dataset", output: Output) -> None:
    """Describe the new default set, and say what comes next."""
    describe(dataset, output)
    terminal.note(f"{shlex.quote(dataset.name)} is now the default dataset. Next: rbmrec train")


def describe(dataset: "Dataset", output: Output) -> None:
    from rbmrec_cli.data.summary import summary
    from rbmrec_cli.store.datasets import dataset_header

    document = {**dataset_header(dataset), **summary(dataset)}
    row = {name: value for name, value in document.items() if name not in ("origin", "histogram")}
    output.report(document, lambda: _tables(document), None if output.kind == "jsonl" else [row])


def _tables(document: dict[str, Any]) -> Iterator[Any]:
    scale, lengths = document["scale"], document["ratings_per_user"]
    facts = {name: document[name] for name in ("users", "items", "ratings")}
    for name in ("new_items", "item_features"):
        if document[name]:
            facts[name.replace("_", " ")] = document[name]
    if scale and document["unrated"]:
        facts["seen, not rated"] = document["unrated"]
    facts["ratings per user"] = "{min:,} to {max:,}, median {median:,g}".format(**lengths)
    facts["density"] = f"{100 * document['density']:.3g}%"
    if scale:
        facts["mean rating"] = f"{document['mean_rating']:.2f}"
        facts["scale"] = "{low:g} to {high:g}, relevant from {like_from:g}".format(**scale)
    else:
        facts["scale"] = "none: implicit feedback"
    only_order = document["dated"] and not document["has_dates"]
    facts["dated"] = "in order, without dates" if only_order else document["dated"]
    facts["split"] = "{train:,} train, {valid:,} validation, {test:,} test".format(
        **document["splits"]
    )
    yield terminal.facts(facts, document["data"])
    if histogram := document["histogram"]:
        most, total = max(histogram.values()), sum(histogram.values())
        yield terminal.table(
            {
                "rating": level,
                "count": count,
                "share": f"{count / total:.1%}",
                "": "█" * round(_BAR_WIDTH * count / most),
            }
            for level, count in histogram.items()
        )
    if dropped := document["dropped"]:
        yield terminal.table({"dropped": count, "why": why} for why, count in dropped.items())
