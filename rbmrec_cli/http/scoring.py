"""The program that scores a served model: `python -m rbmrec_cli.http.scoring MODEL FINISHED`.

Fitting a baseline holds Python's lock for seconds and can take gigabytes, so no worker does it.
"""

import json
import os
import sys
from typing import Any

from threadpoolctl import threadpool_limits

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.evaluate import scores_beside_baselines
from rbmrec_cli.store.home import Home


def scores(model: str, finished: float) -> dict[str, Any]:
    """Return the scores on the test part beside the baselines, or the reason for none.

    An update has learnt that part, so the model that it descends from is scored, if that is kept.

    Args:
        model: A name or a path.
        finished: When the served model was made, which tells it from a later one of its name.
    """
    models = Home().models
    try:
        stored = models.load(model)
        if stored.summary["finished"] != finished:
            raise RbmrecError("The model's file has been replaced. Start the server again.")
        if stored.updates:
            if (ancestor := stored.updates[0]["parent"]) not in models:
                raise RbmrecError(
                    f"An update has learnt the test part, and {ancestor}, which it came from, is "
                    "no longer kept. The next `rbmrec train` brings the scores back."
                )
            stored = models.load(ancestor)
        return {"model": stored.name, "scores": scores_beside_baselines(stored), "reason": None}
    except RbmrecError as error:
        return {"model": None, "scores": [], "reason": error.message}


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)  # lists come first
    with threadpool_limits(1):
        json.dump(scores(sys.argv[1], float(sys.argv[2])), sys.stdout)
