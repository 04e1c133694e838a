"""The list that the API's results come in."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")


class ResultList(list[Result]):
    """A list of dataclasses of one `kind`, which can turn into a DataFrame."""

    def __init__(
        self, kind: type[Result], results: Iterable[Result] = (), unmatched: Sequence[str] = ()
    ) -> None:
        super().__init__(results)
        self._kind: Any = kind
        self.unmatched = list(unmatched)  # what was given as history, and is no item of the model

    def to_frame(self) -> "pd.DataFrame":
        """A row for each result, and a column for each field."""
        import pandas as pd

        results: list[Any] = self
        return pd.DataFrame(map(asdict, results), columns=[it.name for it in fields(self._kind)])
