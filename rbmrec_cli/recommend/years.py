"""A range of years, as the command line and HTTP write it."""

import re

from rbmrec_cli.errors import UsageError


def parse_years(text: str | None) -> tuple[int, int] | None:
    """The first and the last year of 1995, 1990-1999, 2000- or -1970."""
    if text is None:
        return None
    found = re.fullmatch(r"(\d{4})? ?([-–])? ?(\d{4})?", " ".join(text.split()))
    if found and (found[1] or found[3]) and (found[2] or not found[3]):
        first, last = int(found[1] or 0), int(found[3] or (9999 if found[2] else found[1]))
        if first <= last:
            return first, last
    raise UsageError(f"--year takes a year or a range such as 1990-1999, not {text!r}.")
