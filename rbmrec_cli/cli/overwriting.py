"""The check that every command passes first: it writes over none of its inputs."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rbmrec_cli.errors import UsageError
from rbmrec_cli.files import Places

OUTPUT_FLAGS = ("--out", "--plot", "--storage")
_FILE_METAVAR = re.compile("FILE|FOLDER|PATH|SOURCE|MODEL")
_SQLITE_URL = re.compile(r"^sqlite[+\w]*:///")


def check_outputs(command: Any, values: Mapping[str, Any]) -> None:
    """Refuse an output that is an input, another output or in rbmrec's own folders."""
    named = [*_files(command, values)]
    for flag, output in named:
        if flag not in OUTPUT_FLAGS:
            continue
        where = Path(os.path.realpath(output))
        if any(where.is_relative_to(os.path.realpath(it)) for it in Places.default().folders()):
            raise UsageError(f"{flag} {output} is among rbmrec's own files. Choose another place.")
        for other, path in named:
            if other != flag and (where == Path(os.path.realpath(path)) or _holds(path, where)):
                raise UsageError(
                    f"{flag} {output} would overwrite what {other} names. Choose another name."
                )


def _files(command: Any, values: Mapping[str, Any]) -> Iterator[tuple[str, Path]]:
    """Each value that may be a file, with its flag or the name of its argument."""
    for flag in command.params:
        label = flag.metavar if flag.param_type_name == "argument" else flag.opts[0]
        own = values.get(flag.name)
        for value in own if isinstance(own, list | tuple) else [own]:
            if isinstance(value, Path) or (value and _FILE_METAVAR.search(flag.metavar or "")):
                text = os.path.expanduser(_SQLITE_URL.sub("", str(value)))  # noqa: PTH111 (never raises)
                yield label or flag.name, Path(text)


def _holds(source: Path, file: Path) -> bool:
    """Whether reading `source` may read the existing `file`, by whatever link."""
    with suppress(OSError, ValueError):  # one of them is not there
        if str(source) == "-":
            return os.path.samestat(os.fstat(sys.stdin.fileno()), file.stat())
        return file.is_file() and (file.samefile(source) or source.resolve() in file.parents)
    return False
