"""The kinds of member, by the names that `--members` and stored models use."""

from typing import TypeVar

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.members.choice import Choice
from rbmrec_cli.model.members.next import Next
from rbmrec_cli.model.members.rating import OverItems, OverUsers

Kind = TypeVar("Kind", bound=type[Member])
KINDS: dict[str, type[Member]] = {it.name: it for it in (OverUsers, OverItems, Choice, Next)}


def register(kind: Kind) -> Kind:
    """Make a kind of member that is defined elsewhere known. It works as a class decorator."""
    KINDS[kind.name] = kind
    return kind


def kind_of(name: str) -> type[Member]:
    """Return the class of the member with this name."""
    if name not in KINDS:
        raise RbmrecError(
            f"This model has a member of the kind {name!r}, which this rbmrec does not know. "
            "Upgrade rbmrec, or open the model in the program that defines that kind."
        )
    return KINDS[name]
