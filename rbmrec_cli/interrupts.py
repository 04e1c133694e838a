"""Ctrl-C and SIGTERM, which libraries can swallow or stumble over."""

import signal
import sys
from dataclasses import dataclass


@dataclass
class _State:
    received: bool = False
    holds: int = 0  # while there are any, a signal waits for `check_interrupted`


_state = _State()


def catch_signals() -> None:
    """Treat SIGTERM as Ctrl-C, and remember either in case a library swallows the exception."""

    def interrupt(_number: int, _frame: object) -> None:
        _state.received = True
        if not _state.holds:
            raise KeyboardInterrupt

    def report(unraisable: "sys.UnraisableHookArgs") -> None:
        if not _state.received:  # else it is a finaliser that the signal cut short
            sys.__unraisablehook__(unraisable)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    sys.unraisablehook = report


def was_interrupted() -> bool:
    return _state.received


def check_interrupted() -> None:
    if _state.received:
        raise KeyboardInterrupt


def hold() -> None:
    """Keep signals back until the matching `release`."""
    _state.holds += 1


def release() -> None:
    _state.holds -= 1
    if not _state.holds:
        check_interrupted()
