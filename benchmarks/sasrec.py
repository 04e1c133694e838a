"""RecTools' SASRec with the full softmax: from the files of `export split` to lists.

RecTools needs NumPy 1, so this runs in an environment of its own and imports nothing of rbmrec.
The network, its first weights and its optimiser are RecTools'. The loop is not, since RecTools pads
every history to one length and scores the padding too, which a CPU cannot afford. Here a batch
holds histories of like length, and a long history is cut into several so that none of it is lost.

The last line printed is JSON: the validation curve, and the training time to its best point.
"""

import argparse
import copy
import json
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from rectools.models.nn.item_net import IdEmbeddingsItemNet, SumOfEmbeddingsConstructor
from rectools.models.nn.transformers.net_blocks import LearnableInversePositionalEncoding
from rectools.models.nn.transformers.sasrec import SASRecTransformerLayers
from rectools.models.nn.transformers.similarity import DistanceSimilarityModule
from rectools.models.nn.transformers.torch_backbone import TransformerTorchBackbone

_FACTORS, _BLOCKS, _HEADS, _LR = 64, 2, 1, 0.002
_SPARSE, _DENSE = {"length": 50, "dropout": 0.5}, {"length": 100, "dropout": 0.2}
_DENSE_FROM = 30  # events in the mean history
_BATCH_ENTRIES, _PATIENCE, _FINAL_EPOCHS, _VALID_USERS, _TOP = 1500, 10, 3, 5000, 10
_PAD, _CACHED_LOGITS = 0, 1 << 20


class Sasrec:
    def __init__(self, n_items: int, length: int, dropout: float) -> None:
        self.length, self.rng = length, np.random.default_rng(0)
        ids = IdEmbeddingsItemNet(_FACTORS, n_items + 1, dropout)
        self.network = TransformerTorchBackbone(
            _HEADS,
            dropout,
            SumOfEmbeddingsConstructor(n_items + 1, [ids]),
            LearnableInversePositionalEncoding(True, length, _FACTORS, use_scale_factor=True),
            SASRecTransformerLayers(_BLOCKS, _FACTORS, _HEADS, dropout),
            DistanceSimilarityModule(),
            use_key_padding_mask=True,
        )
        for weights in self.network.parameters():
            if weights.dim() > 1:
                torch.nn.init.xavier_normal_(weights)
        self.adam = torch.optim.Adam(self.network.parameters(), _LR, (0.9, 0.98), fused=True)
        self.table = ids.ids_emb.weight

    def learn(self, events: pd.DataFrame) -> None:
        """One epoch. Events with the same time are shuffled anew."""
        order = np.lexsort((self.rng.random(len(events)), events["time"], events["user"]))
        windows = [
            history[max(0, end - self.length - 1) : end]
            for history in _histories(events.iloc[order]).values()
            for end in range(len(history), 1, -self.length)
        ]
        batches = [*self._batches(windows)]
        self.network.train()
        for at in self.rng.permutation(len(batches)):
            batch = _padded([windows[it] for it in batches[at]])
            inputs, targets = batch[:, :-1], batch[:, 1:]
            states = self.network.encode_sessions({"x": inputs}, self.table)[inputs != _PAD]
            of_states, of_table = _softmax_gradients(states, self.table, targets[inputs != _PAD])
            self.adam.zero_grad()
            torch.autograd.backward([states, self.table], [of_states, of_table])
            self.adam.step()

    @torch.no_grad()
    def lists(self, histories: list[np.ndarray], *, include_rated: bool) -> np.ndarray:
        self.network.eval()
        recent = [history[-self.length :] for history in histories]
        found = np.empty((len(histories), _TOP), int)
        for users in self._batches(recent):
            inputs = _padded([recent[it] for it in users])
            scores = self.network.encode_sessions({"x": inputs}, self.table)[:, -1] @ self.table.T
            scores[:, _PAD] = -torch.inf
            if not include_rated:
                scores.scatter_(1, _padded([histories[it] for it in users]), -torch.inf)
            found[users] = scores.topk(_TOP).indices.numpy()
        return found

    def _batches(self, histories: list[np.ndarray]) -> Iterator[np.ndarray]:
        lengths = np.array([len(history) for history in histories])
        order = np.argsort(lengths + 2 * self.rng.random(len(lengths)))
        cuts = np.flatnonzero(np.diff(lengths[order].cumsum() // _BATCH_ENTRIES)) + 1
        return iter(np.split(order, cuts))


@torch.no_grad()
def _softmax_gradients(
    states: torch.Tensor, table: torch.Tensor, targets: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the mean cross-entropy of states @ tableᵀ, by runs of rows whose logits fit the cache."""
    of_states, of_table, size = [], torch.zeros_like(table), max(64, _CACHED_LOGITS // len(table))
    for own, wanted in zip(states.split(size), targets.split(size), strict=True):
        errors = (own @ table.T).softmax(1)
        errors[torch.arange(len(own)), wanted] -= 1
        of_states.append(errors @ table)
        of_table.addmm_(errors.T, own)
    return torch.cat(of_states) / len(states), of_table / len(states)


def _histories(events: pd.DataFrame) -> dict[int, np.ndarray]:
    items = events["item"].to_numpy()
    return {user: items[rows] for user, rows in events.groupby("user").indices.items()}


def _padded(histories: list[np.ndarray]) -> torch.Tensor:
    batch = np.full((len(histories), max(map(len, histories))), _PAD)
    for row, history in zip(batch, histories, strict=True):
        row[-len(history) :] = history
    return torch.from_numpy(batch)


def _ndcg(lists: np.ndarray, wanted: list[np.ndarray]) -> float:
    gains = 1 / np.log2(np.arange(_TOP) + 2)
    pairs = zip(lists.tolist(), map(set, wanted), strict=True)
    return np.mean(
        [gains @ [it in own for it in top] / gains[: len(own)].sum() for top, own in pairs]
    )


def stop_on_validation(
    model: Sasrec, train: pd.DataFrame, valid: pd.DataFrame, given: argparse.Namespace
) -> dict[str, object]:
    """Leaves the model at its best epoch. Validation's own time is not counted."""
    known, wanted = _histories(train), _histories(valid)
    wanted = {
        user: items if given.include_rated else np.setdiff1d(items, known[user])
        for user, items in wanted.items()
        if user in known
    }
    users = [user for user, items in wanted.items() if len(items)]
    users = users[:: -(-len(users) // _VALID_USERS)]
    curve, seconds, best = [], 0.0, 0
    while len(curve) < min(given.epochs, best + 1 + _PATIENCE) and seconds < 60 * given.minutes:
        started = time.perf_counter()
        model.learn(train)
        seconds += time.perf_counter() - started
        lists = model.lists([known[it] for it in users], include_rated=given.include_rated)
        curve.append((round(seconds, 1), round(_ndcg(lists, [wanted[it] for it in users]), 5)))
        print(len(curve), *curve[-1], flush=True)
        if len(curve) == 1 or curve[-1][1] > curve[best][1]:
            best, kept = len(curve) - 1, copy.deepcopy(model.network.state_dict())
    model.network.load_state_dict(kept)
    stalled = len(curve) > best + _PATIENCE
    return {
        "seconds": curve[best][0],
        "epochs": best + 1,
        "out_of_time": not stalled,
        "curve": curve,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--include-rated", action="store_true")
    given = parser.parse_args()
    torch.set_num_threads(given.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)

    parts = {
        part: pd.read_csv(
            given.split / f"{part}.csv", dtype={"user": str, "item": str}, na_filter=False
        )
        for part in ("train", "valid")
    }
    events = pd.concat(parts)
    events["user"], user_ids = pd.factorize(events["user"])
    items, item_ids = pd.factorize(events["item"])
    events["item"] = items + 1
    settings = _DENSE if len(events) / len(user_ids) >= _DENSE_FROM else _SPARSE
    model = Sasrec(len(item_ids), **settings)
    report = stop_on_validation(model, events.loc["train"], events.loc["valid"], given)
    for _ in range(min(_FINAL_EPOCHS, report["epochs"])):  # as rbmrec learns from validation
        model.learn(events)

    histories = _histories(events)
    lists = model.lists([*histories.values()], include_rated=given.include_rated)
    rows = [
        (user_ids[user], rank, item)
        for user, items in zip(histories, item_ids.to_numpy()[lists - 1], strict=True)
        for rank, item in enumerate(items, 1)
    ]
    pd.DataFrame(rows, columns=["user", "rank", "item"]).to_csv(given.out, index=False)
    settings = settings | {"epochs": report.pop("epochs"), "rectools": metadata.version("rectools")}
    print(json.dumps(report | {"settings": settings}))


if __name__ == "__main__":
    main()
