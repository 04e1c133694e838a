"""A model's scores and tastes. They take seconds, so each is worked out once, apart from lists."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from fastapi import HTTPException
from fastapi.concurrency import run_in_threadpool

from rbmrec_cli.recommender import Recommender

_UNITS, _TITLES = 6, 5  # and so many on each side of a unit


class Report:
    """One report, of the model that was last asked about. Requests share the work and await it."""

    def __init__(self, make: Callable[[Recommender], dict[str, Any]]) -> None:
        self._make, self._turn = make, asyncio.Lock()
        self._made: tuple[object, dict[str, Any]] = None, {}

    async def of(self, model: Recommender) -> dict[str, Any]:
        version = model.name, model.stored.summary["finished"]  # a new catalogue changes neither
        async with self._turn:
            if self._made[0] != version:
                self._made = version, await run_in_threadpool(self._make, model)
            return self._made[1]


def tastes(model: Recommender) -> dict[str, Any]:
    """Return the JSON of `inspect`."""
    units = model.inspect(units=_UNITS, top=_TITLES)
    return {"model": model.name, "user": None, "units": [asdict(it) for it in units]}


def scores(model: Recommender, source: str | None = None) -> dict[str, Any]:
    """Return what scoring.py prints. `source` is the model's path, if it is not registered."""
    arguments = [source or model.name, str(model.stored.summary["finished"])]
    command = [sys.executable, "-P", "-m", f"{__package__}.scoring", *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # so it is this rbmrec
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise HTTPException(503, "The scoring failed. Check the log, and the free memory.")
    return json.loads(done.stdout)
