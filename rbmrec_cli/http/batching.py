"""Requests that arrive together are answered together, which shares most of a list's cost."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")


@dataclass
class _Batch(Generic[Question, Answer]):
    questions: list[Question] = field(default_factory=list)
    answers: "asyncio.Future[Sequence[Answer]]" = field(default_factory=asyncio.Future)


class Batcher(Generic[Question, Answer]):
    """It never waits for more to come: a batch is what one turn of the event loop has read."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._open: dict[Hashable, _Batch[Question, Answer]] = {}

    async def ask(
        self,
        key: Hashable,
        question: Question,
        answer_all: Callable[[list[Question]], Sequence[Answer]],
    ) -> Answer:
        """Questions with the same `key` go to the first one's `answer_all`."""
        batch = self._open.get(key)
        if batch is None or len(batch.questions) == self._most:
            batch = self._open[key] = _Batch()
            asyncio.get_running_loop().call_soon(self._answer, key, batch, answer_all)
        place = len(batch.questions)
        batch.questions.append(question)
        return (await asyncio.shield(batch.answers))[place]

    def _answer(
        self,
        key: Hashable,
        batch: _Batch[Question, Answer],
        answer_all: Callable[[list[Question]], Sequence[Answer]],
    ) -> None:
        if self._open.get(key) is batch:
            del self._open[key]
        try:
            batch.answers.set_result(answer_all(batch.questions))
        except Exception as error:
            batch.answers.set_exception(error)
