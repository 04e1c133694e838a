"""What is known about the items."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.data.texts import Texts


@dataclass(frozen=True, eq=False)
class Catalogue:
    """One entry per item. What is unknown is the empty string, or 0."""

    ids: Texts
    titles: Texts
    genres: Texts  # joined with "|"
    years: Array  # int32
    imdb: Array  # int32: the number in tt0133093
    features: Ratings | None = None  # items × features, of ones: all that a model may learn from

    @classmethod
    def of(
        cls,
        ids: Sequence[str],
        titles: Sequence[str] | None = None,
        genres: Sequence[str] | None = None,
        years: Sequence[int] | None = None,
        imdb: Sequence[int] | None = None,
    ) -> "Catalogue":
        blank, zeros = [""] * len(ids), [0] * len(ids)
        return cls(
            Texts.of(ids),
            Texts.of(blank if titles is None else titles),
            Texts.of(blank if genres is None else genres),
            np.array(zeros if years is None else years, np.int32),
            np.array(zeros if imdb is None else imdb, np.int32),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def label(self, item_index: int) -> str:
        """The title, or the id where there is none."""
        return self.titles[item_index] or self.ids[item_index]
