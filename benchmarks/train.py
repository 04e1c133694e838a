"""`rbmrec train`, which also keeps the model as it was before it learnt from validation.

Whatever is set on validation afterwards, such as an ablation's weights, needs that model.

    python -m benchmarks.train FILE [the flags of train]
"""

import pickle
import sys
from pathlib import Path
from unittest.mock import patch

from rbmrec_cli.cli.app import main
from rbmrec_cli.model.model import Model
from rbmrec_cli.training import trainer

if __name__ == "__main__":
    kept, sys.argv[1], continued = Path(sys.argv[1]), "train", trainer.continued
    calls = []

    def keeping(model: Model, *others: object, **named: object) -> Model:
        if not calls:  # a second call learns the test part
            kept.write_bytes(pickle.dumps(model))
        calls.append(True)
        return continued(model, *others, **named)

    with patch.object(trainer, "continued", keeping):
        main()
