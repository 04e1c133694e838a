"""`--plot`: learning curves, comparisons and hidden units, as PNG or SVG."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.command import require_extra
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.files import atomic_write, check_output
from rbmrec_cli.options import Options, option

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is only a $
    "svg.fonttype": "none",  # text stays text, for the viewer to find a font
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
}
_MOST_UNITS, _MOST_TITLES, _TITLE_LETTERS = 24, 20, 40  # that one picture shows
_CJK_FONTS = (  # for the letters that Matplotlib's own font lacks
    "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei",
    "Hiragino Sans", "PingFang SC", "Arial Unicode MS",
    "Microsoft YaHei", "Yu Gothic", "Malgun Gothic",
)  # fmt: skip


class Plot(Options):
    plot: Path | None = option(None, "Draw the result in a .png or .svg file.", metavar="FILE")

    def validate(self) -> None:
        if self.plot:
            if self.plot.suffix.lower() not in (".png", ".svg"):
                raise UsageError("--plot needs a name ending in .png or .svg.")
            require_extra("--plot", "plot", "matplotlib")
            check_output(self.plot)

    def learning(self, report: Row) -> None:
        """Each member's loss, and the validation scores, by epoch."""
        if not self.plot:
            return
        epochs = report["epochs"]
        metrics = [name for name in ("rmse", "ndcg@10") if epochs[0][f"valid_{name}"] is not None]
        title = f"{report['model']}, trained on {report['data']}"
        with _figure(self.plot, title, 1 + len(metrics)) as (losses, *others):
            for member in epochs[0]["losses"]:
                own = [epoch["losses"][member] for epoch in epochs if member in epoch["trained"]]
                _curve(losses, own, member)
            losses.set(title="Reconstruction error", ylim=(0, 1.05 * losses.get_ylim()[1]))
            losses.legend()
            for axes, name in zip(others, metrics, strict=True):
                _curve(axes, [epoch[f"valid_{name}"] for epoch in epochs])
                axes.set_title(f"Validation {_title(name)}")

    def comparison(self, report: Row, top: int) -> None:
        """Each method's scores, and the learning curves of those that have one."""
        if not self.plot:
            return
        results = report["results"]
        metrics = ["rmse", f"ndcg@{top}"]
        metrics = [m for m in metrics if any(r["metrics"][m] is not None for r in results)]
        learners = [result for result in results if result["valid_rmse_by_epoch"]]
        title = f"{report['data']}, {report['split']} part"
        with _figure(self.plot, title, len(metrics) + bool(learners)) as panels:
            for axes, name in zip(panels, metrics, strict=False):
                scored = [result for result in results if result["metrics"][name] is not None]
                bars = axes.barh(range(len(scored)), [result["metrics"][name] for result in scored])
                axes.set_yticks(range(len(scored)), [terminal.printable(r["name"]) for r in scored])
                axes.bar_label(bars, fmt="%.3f", padding=3)
                axes.margins(x=0.2)
                axes.invert_yaxis()
                axes.set_title(_title(name))
            for result in learners:
                _curve(panels[-1], result["valid_rmse_by_epoch"], result["name"])
                panels[-1].set_title(f"Validation {_title('rmse')}")
                panels[-1].legend()

    def units(self, report: Row) -> None:
        """For each hidden unit, the weights of the titles that turn it on and off."""
        if not self.plot:
            return
        units = report["units"][:_MOST_UNITS]
        if len(report["units"]) > len(units):
            terminal.note(f"The picture has the first {len(units)} units.")
        sides = [(unit["on"][:_MOST_TITLES], unit["off"][:_MOST_TITLES]) for unit in units]
        bars = max((len(on) + len(off) for on, off in sides), default=0)
        whose = "" if report["user"] is None else f", for user {report['user']}"
        title, size = f"Hidden units of {report['model']}{whose}", (5.6, 1.1 + 0.2 * bars)
        with _figure(self.plot, title, len(units), size, across=2) as panels:
            for axes, unit, (on, off) in zip(panels, units, sides, strict=False):
                _sides(axes, on, off)
                state = "" if unit["activation"] is None else f", at {unit['activation']:.2f}"
                axes.set_title(f"Unit {unit['unit']} of {unit['member']}{state}", weight="bold")
                texts = (f"{side}: {', '.join(unit[f'{side}_genres'])}" for side in ("off", "on"))
                axes.set_xlabel(terminal.printable("  |  ".join(it.rstrip(": ") for it in texts)))


def _sides(axes: Any, on: Sequence[Row], off: Sequence[Row]) -> None:
    """A bar for each item, with its title across the axis from it."""
    items = [*on, *reversed(off)]
    weights = [item["weight"] for item in items]
    axes.barh(range(len(items)), weights, color=["C0"] * len(on) + ["C1"] * len(off))
    for place, item in enumerate(items):
        title = terminal.printable(item["title"])
        title = title if len(title) <= _TITLE_LETTERS else title[: _TITLE_LETTERS - 1] + "…"
        side = "right" if place < len(on) else "left"
        axes.text(0, place, f"  {title}  ", ha=side, va="center", fontsize="small")
    reach = 1.05 * max(map(abs, weights), default=1)
    axes.set(xlim=(-reach, reach), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.invert_yaxis()


@contextmanager
def _figure(
    path: Path, title: str, panels: int, size: tuple[float, float] = (4.2, 3.6), across: int = 3
) -> Iterator[Sequence[Any]]:
    """Yield `panels` axes, each of a `size` in inches, in rows of up to `across`."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    kind, installed = path.suffix.lower()[1:], set(get_font_names())
    fonts = ["sans-serif", *(name for name in _CJK_FONTS if name in installed)]
    with rc_context(_STYLE | {"font.family": fonts}), warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        columns, rows = min(across, panels or 1), -(-panels // across) or 1
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), dpi=120, layout="constrained")
        figure.suptitle(terminal.printable(title))
        yield [figure.add_subplot(rows, columns, place + 1) for place in range(panels or 1)]
        with atomic_write(path) as scratch:
            figure.savefig(scratch, format=kind)
    terminal.note(f"Wrote {path}")
    if kind == "png" and any("missing from" in str(warning.message) for warning in seen):
        terminal.note(
            "No font here has some of its letters, which show as boxes. Use an .svg file."
        )


def _title(metric: str) -> str:
    return "RMSE (lower is better)" if metric == "rmse" else f"nDCG{metric[4:]} (higher is better)"


def _curve(axes: Any, values: Sequence[float], label: str = "") -> None:
    axes.plot(range(1, len(values) + 1), values, label=label, marker="." * (len(values) < 60))
    axes.set_xlabel("epoch")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid(visible=True, alpha=0.3)
