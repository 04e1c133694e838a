"""The layout of `--help`: flags and commands in sections, with those in daily use first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from rbmrec_cli.options import Option

_OWN = "Options"  # a command's own flags, and those that no other section takes
_TRAINING = "Training"
# In order. A section takes the options of some classes, and some others by their names.
_FLAGS = {
    _OWN: (),
    _TRAINING: (
        "hidden",
        "k",
        "epochs",
        "lr",
        "batch_size",
        "method",
        "preset",
        "members",
        "TrainOptions",
    ),
    "When to stop": ("max_epochs", "patience", "keep", "final_epochs", "refit", "valid_users"),
    "Further settings": ("Settings",),
    "Filters": ("Filters",),
    "What is held out": ("SplitOptions",),
    "A subset": ("SubsetOptions",),
    "Reading files": ("LogOptions", "ReadingOptions", "FileOptions"),
    "Which model": ("ModelChoice",),
    "The new model": ("Naming",),
    "Device": ("ComputeOptions",),
    "Output": ("Plot", "Formatting", "Output", "Destination", "Verbosity"),
}
_COMMANDS = {
    "Start here": ("demo", "fetch", "prepare", "train", "eval", "recommend"),
    "Use a model": (),
    "Study a model": ("baseline", "crossval", "tune", "inspect", "export"),
    "Manage data and models": ("update", "forget", "models", "datasets"),
}
_FIRST_COLUMN = 22  # a longer flag has its help on the next line


def section_of(option: Option) -> str:
    """Return the heading under which an option's flag stands."""
    keys = [option.name] * (option.group == "Settings") + [option.group]
    return next((name for key in keys for name, takes in _FLAGS.items() if key in takes), _OWN)


def write_flags(command: Any, context: Any, formatter: Any) -> None:
    """Write a command's arguments, and then its flags by section."""
    sections: dict[str, dict[str, tuple[str, str]]] = {name: {} for name in ("Arguments", *_FLAGS)}
    for it in command.get_params(context):
        if it.param_type_name == "argument":
            sections["Arguments"] |= {it.name: (_argument(it), it.help)} if it.help else {}
        elif record := it.get_help_record(context):
            panel = getattr(it, "rich_help_panel", None)
            sections["Output" if it.name == "help" else panel or _OWN][it.name] = record
    if training := sections[_TRAINING]:
        first = {name: training[name] for name in _FLAGS[_TRAINING] if name in training}
        sections[_TRAINING] = first | sections.pop("Device") | training
    _write(formatter, {name: rows.values() for name, rows in sections.items()})


def write_commands(commands: Mapping[str, Any], formatter: Any) -> None:
    """Write the commands of `rbmrec` by section."""
    placed = {name for names in _COMMANDS.values() for name in names}
    others = [name for name in commands if name not in placed]
    sections = {
        heading: [(name, commands[name].get_short_help_str(200)) for name in names or others]
        for heading, names in _COMMANDS.items()
    }
    _write(formatter, sections, first_column=9)


def usage(parameters: Sequence[Any]) -> Iterator[str]:
    """The words after a command's name, on the first line of its help."""
    yield "[OPTIONS]"
    for it in parameters:
        if it.param_type_name == "argument":
            yield _argument(it) if it.required else f"[{_argument(it)}]"


def _argument(argument: Any) -> str:
    return (argument.metavar or argument.name.upper()).rstrip(".") + "..." * (argument.nargs == -1)


def _write(
    formatter: Any,
    sections: Mapping[str, Iterable[tuple[str, str]]],
    first_column: int = _FIRST_COLUMN,
) -> None:
    for heading, rows in sections.items():
        if padded := [(name.ljust(first_column), text) for name, text in rows]:
            with formatter.section(heading):
                formatter.write_dl(padded, col_max=first_column)
