import json
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from safetensors.numpy import load_file, save_file

import rbmrec_cli
from rbmrec_cli.errors import DamagedFileError, RbmrecError
from rbmrec_cli.files import check_writable
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.terms import RATING_TERMS, TERMS
from rbmrec_cli.store import checked_rows, tensor_file
from rbmrec_cli.store.datasets import Datasets, dataset_tensors
from rbmrec_cli.store.folder import sweep
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.tensor_file import TensorFile, write_file

FORMATS = sorted(Path(__file__).parent.glob("format-*"))
every_format = pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
ARRAYS = npst.arrays(
    st.sampled_from(["f4", "i8", "i4", "u1"]), npst.array_shapes(max_dims=3, min_side=0, max_side=5)
)


@given(st.dictionaries(st.text("abc.", min_size=1), ARRAYS), st.dictionaries(st.text(), st.text()))
def test_any_tensors_make_the_round_trip(tensors, header):
    tensors = {name: array.T for name, array in tensors.items()}  # strided, too
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_file(path := Path(folder, "file"), "model", header, tensors)
        file = TensorFile(path, "model")
        assert file.header == header
        for read in (
            file.tensors(),
            TensorFile(path, "model", mapped=True).tensors(),
            load_file(path),
        ):
            for name, array in tensors.items():
                np.testing.assert_array_equal(read[name], array, strict=True)


def test_no_flipped_bit_and_no_cut_goes_unnoticed(tmp_path):
    tensors = {"a": np.arange(6, dtype="f4").reshape(2, 3), "b": np.arange(3)}
    write_file(path := tmp_path / "file", "model", {"x": 1.5}, tensors)
    whole = path.read_bytes()
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]
        for number, content in enumerate((flipped, whole[:at])):
            (bad := tmp_path / f"{at}-{number}").write_bytes(content)
            for mapped in (False, True):
                with pytest.raises(RbmrecError):
                    TensorFile(bad, "model", mapped=mapped).tensors()


def test_a_file_replaced_as_it_is_opened_is_read_as_one_of_the_two(tmp_path, monkeypatch):
    write_file(old := tmp_path / "old", "model", {"n": 1}, {"w": np.ones(3)})
    write_file(new := tmp_path / "new", "model", {"n": 2}, {"w": np.zeros(5)})
    read_header = tensor_file._read_header

    def replacing(*args):
        if new.exists():
            new.replace(old)
        return read_header(*args)

    monkeypatch.setattr(tensor_file, "_read_header", replacing)
    file = TensorFile(old, "model")
    assert (file.header, file.tensors()["w"].tolist()) == ({"n": 2}, [0] * 5)


@pytest.mark.parametrize("fault", ["cut", "empty", "text", "foreign", "newer", "dataset"])
def test_a_bad_file_gets_a_clear_error_and_breaks_no_list(cli, trained, home, monkeypatch, fault):
    bad = trained.with_stem("bad")
    if fault == "foreign":
        save_file({"w": np.zeros(3)}, bad)
    elif fault == "newer":
        with monkeypatch.context() as patch:
            patch.setattr(tensor_file, "FORMAT_VERSION", tensor_file.FORMAT_VERSION + 1)
            write_file(bad, "model", {}, {})
    else:
        dataset = (home / "datasets/club.safetensors").read_bytes()
        contents = {"cut": trained.read_bytes()[:-1], "text": b"hello" * 9, "dataset": dataset}
        bad.write_bytes(contents.get(fault, b""))
    words = {"newer": "Upgrade", "dataset": "is a dataset"}.get(fault, "damaged")
    assert words in cli.error("recommend", "--user", 1, "--model", "bad")
    listing = cli("models", "--json")
    assert [model["model"] for model in json.loads(listing.stdout)["models"]] == ["first"]
    assert words in listing.stderr
    assert cli.json("models", "rm", "bad")["removed"] == ["bad"]


def test_a_large_model_is_verified_only_where_it_is_read(cli, club, monkeypatch):
    monkeypatch.setattr(checked_rows, "BLOCK_BYTES", 256)
    Home().datasets.save(club)
    Home().datasets.make_default("club")
    path = Path(cli.json("train", "--hidden", 16, "--epochs", 2)["path"])
    commands = [
        ("recommend", "--user", 1, "--explain"),
        ("recommend", "--rate", "1=5", "--user", 2),
        ("predict", "--user", 1, "--item", 1),
        ("similar", 1),
    ]
    expected = [cli.json(*command) for command in commands]
    monkeypatch.setattr(tensor_file, "_LAZY_FILE_BYTES", 0)
    monkeypatch.setattr(tensor_file, "_LAZY_TENSOR_BYTES", 0)
    content = bytearray(path.read_bytes())
    content[content.index(load_file(path)["rbm.items.w"][-1].tobytes())] ^= 1
    path.write_bytes(content)
    assert [cli.json(*command) for command in commands] == expected
    with pytest.raises(DamagedFileError, match=r"rbm\.items\.w"):
        rbmrec_cli.load().recommend("600")


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("rows", [1, 4000])
def test_a_file_written_over_gives_its_old_rows_or_an_error(
    tmp_path, monkeypatch, lazy, portable, rows
):
    monkeypatch.setattr(tensor_file, "_LAZY_FILE_BYTES", 0)
    monkeypatch.setattr(tensor_file, "_LAZY_TENSOR_BYTES", 0)
    if portable:
        monkeypatch.delattr(os, "preadv", raising=False)
    write_file(old := tmp_path / "old", "model", {}, {"w": np.ones((4000, 8))})
    write_file(new := tmp_path / "new", "model", {}, {"w": np.full((rows, 8), 2.0)})
    os.utime(old, (0, 0))
    tensor = TensorFile(old, "model").tensors(lazy=lazy)["w"]
    first = tensor[0]
    shutil.copyfile(new, old)
    assert first.sum() == tensor[0].sum() == 8
    if lazy:
        with pytest.raises(RbmrecError, match="written over while it was open"):
            tensor[3999]
    else:
        assert tensor[3999].sum() == 8


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="lists open files through /proc")
def test_a_file_that_was_read_whole_is_neither_open_nor_mapped(tmp_path):
    """Windows could otherwise neither replace nor delete the file of a resumed run."""
    write_file(path := tmp_path / "long", "run", {}, {"w": np.ones(3)})
    tensors = TensorFile(path, "run").tensors()
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert path not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    assert tensors["w"].sum() == 3


def test_a_denied_folder_is_tried_once(tmp_path, monkeypatch):
    """On Windows, `tempfile` would take the denial for a name that is in use, and try another."""
    tries = []

    def deny(*args):
        tries.append(args)
        assert len(tries) == 1
        raise PermissionError(13, "Access is denied")

    with monkeypatch.context() as patch, pytest.raises(RbmrecError, match="Access is denied"):
        patch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt", "open": deny}))
        patch.setattr(os, "mkdir", deny)
        check_writable(tmp_path)


def test_a_sweep_spares_a_slow_writer(tmp_path):
    (scratch := tmp_path / ".rbmrec-slow").mkdir()
    (scratch / "part.zip").write_bytes(b"abc")
    os.utime(scratch, (0, 0))
    assert sweep(tmp_path) == 0
    os.utime(scratch / "part.zip", (0, 0))
    assert sweep(tmp_path) == 3


@every_format
def test_a_stored_dataset_opens_whole(folder):
    dataset = Datasets(folder).load("dataset")
    expected = json.loads((folder / "expected.json").read_text("utf-8"))["dataset"]
    assert dataset.fingerprint == expected["fingerprint"]
    assert dataset.catalogue.titles.tolist() == expected["titles"]
    stored = TensorFile(folder / "dataset.safetensors", "dataset").tensors()
    written_again = dataset_tensors(dataset)
    for name, tensor in stored.items():
        np.testing.assert_array_equal(written_again[name], tensor, err_msg=name)


@every_format
def test_a_stored_model_goes_on_giving_its_results(cli, folder):
    def same(ours, theirs):
        if isinstance(theirs, dict):
            held = theirs.keys() - {"like_error"}  # which 1.0 cut at the wrong rating
            return all(same(ours[name], theirs[name]) for name in held)
        if isinstance(theirs, list):
            return len(ours) == len(theirs) and all(map(same, ours, theirs))
        return ours == pytest.approx(theirs, abs=2e-4)

    for command, expected in json.loads((folder / "expected.json").read_text("utf-8"))["runs"]:
        assert same(cli.json(*command, "--model", folder / "model.safetensors"), expected), command


@pytest.mark.parametrize("folder", FORMATS[2:], ids=lambda folder: folder.name)
def test_a_stored_home_keeps_its_updates_events_and_erasures(cli, home, folder):
    shutil.copytree(folder / "home", home)
    expected = json.loads((folder / "expected.json").read_text("utf-8"))["home"]
    for command, fields in expected["runs"]:
        for field, value in fields.items():
            ours = cli.json(*command)[field]
            ours, theirs = (it if isinstance(it, list) else [it] for it in (ours, value))
            assert ours == [pytest.approx(row, abs=2e-4) for row in theirs], command
    assert Home().dataset().ratings.size == expected["interactions"]
    cli("update", "-", stdin="user,item,time,quantity\nc5,p1,1700000001,1\nc2,p1,1713000000,1\n")
    assert Home().dataset().ratings.size == expected["interactions"] + 2  # c2's, and the event


def test_the_newest_fixture_has_every_kind_of_member_and_term():
    stored = rbmrec_cli.load(FORMATS[-1] / "model.safetensors").stored
    assert (stored.model.members.keys(), stored.model.terms.keys()) == (KINDS.keys(), TERMS.keys())
    assert stored.model.rating_terms.keys() == RATING_TERMS.keys()
    assert stored.model.reranker.repeat_network and stored.model.tested.reranker.network
    dataset, ratings = stored.dataset, stored.dataset.ratings
    assert dataset.has_dates and dataset.new_items and dataset.catalogue.features
    assert len(ratings.baskets) < ratings.size > ratings.distinct().size
    assert ratings.weights.max() > ratings.weights.min()
