"""A kind of member that the package has never heard of is one like any other."""

import numpy as np
import pytest

import rbmrec_cli
from rbmrec_cli.model import members
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.members import sgd
from rbmrec_cli.model.members.base import Ranker
from rbmrec_cli.model.rbm import Rbm, Visibles


class Fans(Ranker):
    """A plain RBM over the items that a user liked."""

    name, reads, similarity = "fans", ("lr",), 1.0

    @classmethod
    def size(cls, inputs):
        return inputs.n_items

    @classmethod
    def problem(cls, inputs, settings):
        liked = inputs.pairs.where(inputs.pairs.values >= inputs.scale.like_from)
        rule = sgd.plain_rule(inputs.n_items, settings.batch_size, settings.lr, [1, 1])
        rows, sizes = liked.with_values(np.ones(liked.size)), (settings.hidden, settings.batch_size)
        return sgd.sigmoid_problem(rows, rule, *sizes, average=3, spread=0.1)

    def user_activations(self, query):
        liked = Visibles.weighted(query.pairs, query.pairs.values >= query.scale.like_from)
        return Rbm.of(self.weights, self.constants).hidden(liked, query.ops)

    def item_vectors(self):
        return self.weights["w"][:, 0]

    def logits(self, query):
        return Logits(
            self.weights["b"][:, 0], ((self.user_activations(query), self.item_vectors()),)
        )


SETTINGS = {"hidden": 24, "lr": 0.2, "epochs": 20}


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(members.KINDS, Fans.name, None)  # so that it is removed afterwards
    members.register(Fans)


def test_alone_it_learns_and_every_command_takes_it(cli, prepared_club, registered):
    report = cli.json("train", "--members", "fans", *(f"--{k}={v}" for k, v in SETTINGS.items()))
    assert report["epochs"][-1]["losses"]["fans"] < report["epochs"][0]["losses"]["fans"]
    popular = cli.json("baseline", "popular")["results"][0]["metrics"]
    assert cli.json("eval")["metrics"]["ndcg@10"] > 1.6 * popular["ndcg@10"]
    assert len(cli.json("recommend", "--rate", "4=5", "--explain")["recommendations"]) == 10
    assert len(cli.json("similar", 4)["similar"]) == 10
    assert len(cli.json("export", "users")["users"]) == len(prepared_club.users)
    assert "fans loss" in cli("models", "show").stdout
    tuned = cli.json("tune", "--members", "fans", "--trials", 1, "--epochs", 1)
    assert "--lr" in tuned["command"] and "choice" not in tuned["command"]


def test_it_is_blended_saved_and_loaded(club, registered, tmp_path):
    model = rbmrec_cli.train(club, members=["fans", "choice"], choice_lr=1e-6, **SETTINGS)
    ranking = model.stored.model.blend.ranking
    assert ranking["fans"] > 0.2 and ranking.keys() == {"fans", "choice", "popularity"}
    path = model.save(tmp_path / "fans.safetensors")
    assert rbmrec_cli.load(path).recommend(1) == model.recommend(1)
    del members.KINDS["fans"]
    with pytest.raises(rbmrec_cli.RbmrecError, match="of the kind 'fans'"):
        rbmrec_cli.load(path)
