"""Accuracy against time, on the reference split."""

import math
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks.accuracy import NAMES
from benchmarks.bench import NDCG
from benchmarks.results import Results

_PANELS = {"rmse": "RMSE (lower is better)", NDCG: "nDCG@10 (higher is better)"}
_LABELS = NAMES | {"rbmrec-headline": "rbmrec, H = 100, CD-10", "rbmrec-fast": "rbmrec, fast"}
_OURS, _THEIRS = "#c2410c", "#475569"


def draw(got: Results, path: Path) -> None:
    figure = Figure((11, 4.4), layout="constrained")
    figure.supxlabel("Seconds: rbmrec's whole process; a peer's last fit alone", fontsize=10)
    for axes, (metric, title) in zip(figure.subplots(1, 2), _PANELS.items(), strict=True):
        for name, label in _LABELS.items():
            point = got(f"reference/{name}", "seconds"), got(f"reference/{name}", metric)
            if not math.isnan(sum(point)) and name not in ("bias", "popular"):
                ours = name.startswith("rbmrec")
                colour = _OURS if ours else _THEIRS
                offset = 0, 6 if ours != (metric == "rmse") else -14  # so that close rivals part
                axes.plot(*point, "o", color=colour)
                axes.annotate(
                    label,
                    point,
                    offset,
                    textcoords="offset points",
                    ha="center",
                    color=colour,
                    size=9,
                )
        axes.set(title=title, xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", labelbottom=False)
        axes.margins(0.22, 0.12)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110, metadata={"Software": None})
