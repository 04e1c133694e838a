"""`--plot`: learning curves, sweeps, comparisons and hidden units, as PNG or SVG."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from textwrap import fill
from typing import Any

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.command import require_extra
from rbmrec_cli.cli.terminal import Row
from rbmrec_cli.errors import UsageError
from rbmrec_cli.files import atomic_write, check_output
from rbmrec_cli.options import Options, flag, option

_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is only a $
    "svg.fonttype": "none",  # text stays text, for the viewer to find a font
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
}
_MOST_UNITS, _MOST_TITLES, _TITLE_LETTERS = 24, 20, 40  # that one picture shows
_MOST_SETTINGS, _MOST_LINES, _MOST_TICKS = 4, 10, 10
_PANEL_LETTERS = 50  # that fit across one panel
_LOG_RANGE = 8  # a setting whose largest value is this many times its least has a log axis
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

    def learning(self, *reports: Row, differing: Sequence[str] = ()) -> None:
        """The losses and the validation scores of some models, by epoch.

        Args:
            reports: As in the JSON of `train`.
            differing: The settings that label several models.
        """
        if not self.plot:
            return
        panels: dict[str, list[tuple[int, str, list[float]]]] = {}  # colours, labels and values
        scores: dict[str, list[tuple[int, str, list[float]]]] = {}
        for number, report in enumerate(reports):
            epochs, settings = report["epochs"], terminal.settings(report["config"], differing)
            label = terminal.printable(report["model"] + f" ({settings})" * bool(settings))
            for place, member in enumerate(epochs[0]["losses"]):
                own = [epoch["losses"][member] for epoch in epochs if member in epoch["trained"]]
                if len(reports) == 1:
                    panels.setdefault("Reconstruction error", []).append((place, member, own))
                else:
                    title = f"Reconstruction error of the {member} RBM"
                    panels.setdefault(title, []).append((number, label, own))
            for name in ("rmse", "ndcg@10"):
                if None not in (own := [epoch[f"valid_{name}"] for epoch in epochs]):
                    scores.setdefault(f"Validation {_title(name)}", []).append((number, label, own))
        trained_on = ", ".join(dict.fromkeys(it["data"] for it in reports))
        whose = reports[0]["model"] if len(reports) == 1 else f"{len(reports)} models"
        panels |= scores
        with _figure(self.plot, f"{whose}, trained on {trained_on}", len(panels)) as figure:
            for axes, (title, curves) in zip(figure, panels.items(), strict=True):
                for colour, label, values in curves:
                    _curve(axes, values, label, colour)
                axes.set_title(title)
            if len(reports) == 1:
                figure[0].set_ylim(0, 1.05 * figure[0].get_ylim()[1])
                figure[0].legend()
            else:
                _shared_legend(figure)

    def sweep(self, models: Sequence[Row], settings: Sequence[str], metrics: Sequence[str]) -> None:
        """Some validation metrics against each setting that differs, or else of each model.

        Args:
            models: As in the JSON of `models list`, all of one split.
            settings: Those that differ. A line joins the means over seeds, with the others fixed.
            metrics: Each has a column.
        """
        assert self.plot
        swept = [name for name in settings if name != "seed"] or [*settings]
        swept.sort(key=lambda name: -len({str(it["config"].get(name)) for it in models}))
        if len(swept) > _MOST_SETTINGS:
            terminal.note(f"The picture leaves out {', '.join(swept[_MOST_SETTINGS:])}.")
        cells = list(product(swept[:_MOST_SETTINGS] or [""], metrics))
        title = f"Validation scores on {models[0]['data']}"
        with _figure(self.plot, title, len(cells), (5.6, 3.6), len(metrics)) as panels:
            for axes, (setting, metric) in zip(panels, cells, strict=True):
                scored = [it for it in models if it["metrics"].get(metric) is not None]
                if setting:
                    _against(axes, scored, setting, [it for it in swept if it != setting], metric)
                else:
                    _bars(axes, {it["model"]: it["metrics"][metric] for it in scored})
                axes.set_title(_title(metric))
                if metric == metrics[-1] and 1 < len(axes.collections) <= _MOST_LINES:
                    axes.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))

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
                _bars(axes, {it["name"]: it["metrics"][name] for it in scored}, report["models"])
                axes.set_title(_title(name))
            for colour, result in enumerate(learners):
                _curve(panels[-1], result["valid_rmse_by_epoch"], result["name"], colour)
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


def _bars(axes: Any, values: Mapping[str, float], marked: Collection[str] = ()) -> None:
    colours = ["C1" if name in marked else "C0" for name in values]
    bars = axes.barh(range(len(values)), list(values.values()), color=colours)
    axes.set_yticks(range(len(values)), [*map(terminal.printable, values)])
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.margins(x=0.2)
    axes.invert_yaxis()


def _against(
    axes: Any, models: Sequence[Row], setting: str, others: Sequence[str], metric: str
) -> None:
    """A point for each model, and a line for each choice of the other settings."""
    values = [it["config"].get(setting) for it in models]
    is_number = all(type(it) in (int, float) for it in values)
    names = ["default" if it in (None, []) else terminal.setting(it) for it in values]
    ticks: list[Any] = sorted({*values}) if is_number else sorted({*names}, key=_shortest_first)
    places = values if is_number else [*map(ticks.index, names)]
    lines: dict[str, dict[float, list[float]]] = {}
    for model, place in zip(models, places, strict=True):
        line = lines.setdefault(terminal.settings(model["config"], others), {})
        line.setdefault(place, []).append(model["metrics"][metric])
    for number, label in enumerate(sorted(lines, key=_shortest_first)):
        line = dict(sorted(lines[label].items()))
        colour = f"C{number if len(lines) <= _MOST_LINES else 0}"
        axes.plot(
            [*line],
            [sum(it) / len(it) for it in line.values()],
            "-" if is_number else ":",
            color=colour,
        )
        points = [(place, score) for place, scores in line.items() for score in scores]
        axes.scatter(
            *zip(*points, strict=True), s=16, color=colour, label=fill(label or "defaults", 32)
        )
    if not is_number:
        axes.set_xticks(range(len(ticks)), ticks)
        axes.margins(x=0.2)
    elif ticks:
        axes.set_xscale("log" if 0 < _LOG_RANGE * ticks[0] <= ticks[-1] else "linear")
        if len(ticks) <= _MOST_TICKS:
            axes.set_xticks(ticks, [*map(terminal.setting, ticks)], fontsize="small")
            axes.minorticks_off()
    axes.set_xlabel(flag(setting))
    axes.grid(visible=True, alpha=0.3)


def _shortest_first(text: str) -> tuple[int, str]:
    """A key that puts 5 before 10."""
    return len(text), text


def _shared_legend(panels: Sequence[Any]) -> None:
    """One legend below the panels, with each label once."""
    lines = {line.get_label(): line for axes in panels for line in axes.get_lines()}
    columns = max(1, _PANEL_LETTERS * min(3, len(panels)) // (8 + max(map(len, lines))))
    panels[0].figure.legend(lines.values(), lines.keys(), loc="outside lower center", ncols=columns)


def _sides(axes: Any, on: Sequence[Row], off: Sequence[Row]) -> None:
    """A bar for each item, with its title across the axis from it."""
    from rbmrec_cli.data.matching import readable

    items = [*on, *reversed(off)]
    weights = [item["weight"] for item in items]
    axes.barh(range(len(items)), weights, color=["C0"] * len(on) + ["C1"] * len(off))
    for place, item in enumerate(items):
        title = terminal.printable(readable(item["title"]))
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
    from rbmrec_cli.evaluation.metrics import as_loss, is_judged

    way = f" ({'lower' if as_loss(metric, 1) > 0 else 'higher'} is better)" * is_judged(metric)
    return metric.replace("rmse", "RMSE").replace("ndcg", "nDCG") + way


def _curve(axes: Any, values: Sequence[float], label: str, colour: int) -> None:
    marker = "." * (len(values) < 60)
    axes.plot(range(1, len(values) + 1), values, label=label, marker=marker, color=f"C{colour}")
    axes.set_xlabel("epoch")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.grid(visible=True, alpha=0.3)
