import errno
import gzip
import os
import signal
import subprocess
import sys

import pytest

from rbmrec_cli.store.home import Home

WHOLE = ("--ratios", "100/0/0")
TEXT = "user,item,rating,time\n" + "".join(
    f"u{user},i{item},{1 + (user + item) % 5},{10**9 + 20 * item + user}\n"
    for user in range(20)
    for item in range(10)
)
KILLED_WHILE_SAVING = """
import os, signal
from rbmrec_cli.cli.app import main
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
main()
"""


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop.csv").write_text(TEXT)
    return tmp_path / "shop.csv"


def counts(document):
    return document["users"], document["items"], document["ratings"]


def test_the_default_preparation(cli, shop):
    found = cli.json("prepare", shop)
    assert (found["data"], counts(found), found["mean_rating"]) == ("shop", (20, 10, 200), 3)
    assert found["splits"] == {"train": 180, "valid": 10, "test": 10}
    assert found["histogram"] == dict.fromkeys("12345", 40)
    assert found["scale"]["like_from"] == 4


def test_the_summary_is_on_stdout_and_notes_on_stderr(cli, inputs):
    result = cli("prepare", inputs / "repeats.csv", *WHOLE)
    for words in ("ratings per user", "density", "share", "3 train", "repeated pairs"):
        assert words in result.stdout
    assert "time = 'timestamp'" in result.stderr
    assert "newest stays" in result.stderr


@pytest.mark.parametrize(
    ("name", "expected", "values"),
    [
        ("ids", (3, 3, 6), [1, 2, 3, 4, 5, 5]),
        ("repeats", (2, 2, 3), [1, 3, 4]),
        ("purchases", (3, 3, 6), []),
        ("spreadsheet", (2, 3, 4), [2, 3.5, 4.5, 5]),
    ],
)
def test_small_inputs(cli, inputs, name, expected, values):
    found = cli.json("prepare", inputs / f"{name}.csv", *WHOLE)
    assert counts(found) == expected
    assert (found["mean_rating"] is None) == (not values)
    assert sorted(Home().datasets.load(name).ratings.rated().values) == values


def test_titles_stay_as_typed(cli, inputs):
    cli("prepare", inputs / "repeats.csv", "--titles", inputs / "odd-titles.csv", *WHOLE)
    titles = Home().datasets.load("repeats").catalogue.titles
    assert titles.tolist() == ["[bold]Loud[/red]", "=SUM(1,2)"]


def test_titles_of_other_ids_are_reported(cli, inputs, shop):
    result = cli("prepare", shop, "--titles", inputs / "odd-titles.csv")
    assert "10 of 10 items have no title" in result.stderr


def test_a_file_too_small_to_split(cli, inputs):
    assert cli.json("prepare", inputs / "ids.csv")["splits"] == {"train": 6, "valid": 0, "test": 0}
    for flags in (("--split", "random"), ("--ratios", "94/3/3")):
        assert "--ratios 100/0/0" in cli.error("prepare", inputs / "ids.csv", *flags)
    assert cli.json("prepare", "-", *WHOLE, stdin="a,x,5\n")["ratings"] == 1


@pytest.mark.parametrize("content", [TEXT.encode(), gzip.compress(TEXT.encode())], ids=["", "gz"])
def test_standard_input(cli, shop, content):
    found = cli.json("prepare", "-", stdin=content)
    assert found["data"] == "stdin"
    assert found["fingerprint"] == cli.json("prepare", shop)["fingerprint"]


def test_the_name_loses_its_extensions(cli, tmp_path):
    (tmp_path / "may.2024.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    assert cli.json("prepare", tmp_path / "may.2024.csv.gz")["data"] == "may.2024"


def test_each_split_and_seed_differs(cli, shop):
    flags = [("--split", method) for method in ("random", "user", "latest", "time")]
    prints = {
        cli.json("prepare", shop, *flag)["fingerprint"]
        for flag in [*flags, (*flags[0], "--seed", "1")]
    }
    assert len(prints) == 5


@pytest.mark.parametrize(("flags", "valid"), [((), 6), (WHOLE, 0)])
def test_a_test_file(cli, shop, flags, valid):
    found = cli.json("prepare", shop, "--test", "-", *flags, stdin="u1,new,4,1000000000\n")
    assert found["splits"] == {"train": 200 - valid, "valid": valid, "test": 1}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--top-items", 4], (20, 4, 80)),
        (["--top-items", 4, "--sample-users", 5], (5, 4, 20)),
        (["--min-user-ratings", 2], (20, 10, 200)),
        (["--min-item-ratings", 2], (20, 10, 200)),
    ],
)
def test_subsets(cli, flags, expected):
    found = cli.json("prepare", "-", *flags, stdin=TEXT + "rare,rare,3,1000000000\n")
    assert counts(found) == expected
    assert sum(found["dropped"].values()) == 201 - expected[2]


def test_reading_flags_together(cli):
    text = "4#é#a#01/02/2023\n0#y#a#02/01/2023\nbad#y#b#03/01/2023\n2#é#b#03/01/2023\n"
    flags = ["--sep", "#", "--encoding", "cp1252", "--columns", "rating,item,user,time"]
    flags += ["--unrated", "0", "--skip-bad-rows", "--date-format", "%d/%m/%Y", "--like-from", "3"]
    found = cli.json("prepare", "-", *flags, *WHOLE, stdin=text.encode("cp1252"))
    assert (counts(found), found["unrated"], found["mean_rating"]) == ((2, 2, 3), 1, 3)
    assert (found["dropped"], found["scale"]["like_from"]) == ({"no usable rating": 1}, 3)
    dataset = Home().datasets.load("stdin")
    assert [dataset.catalogue.ids[item] for item in dataset.ratings.indices] == ["y", "é", "é"]


def test_implicit_ignores_ratings(cli, shop):
    found = cli.json("prepare", shop, "--implicit")
    assert (found["ratings"], found["mean_rating"]) == (200, None)


@pytest.mark.parametrize(
    "flags",
    [
        ["--ratios", "50/50"],
        ["--fold", "u9"],
        ["--fold", "u1", "--test", "t.csv"],
        ["--test", "t.csv", "--ratios", "90/5/5"],
        ["--implicit", "--unrated", "0"],
        ["--like-from", "nan"],
        ["--sep", ""],
        ["--encoding", "klingon"],
        ["--date-format", "soon"],
        ["--top-items", "0"],
        ["--name", "../outside"],
    ],
    ids=" ".join,
)
def test_bad_flags_fail_before_the_source_is_opened(cli, home, flags):
    assert "absent.csv" not in cli.error("prepare", "absent.csv", *flags, code=2).split("Error")[1]
    assert not home.exists()


def test_failures_name_the_next_step(cli, shop):
    assert "Check the path" in cli.error("prepare", "absent.csv")
    assert "rbmrec fetch ml-1m" in cli.error("prepare", "ml-1m")
    assert "highest rating is 5" in cli.error("prepare", shop, "--like-from", "8")


def test_a_set_with_models_is_replaced_only_by_force(cli, shop):
    cli("prepare", shop, "--seed", "1")
    first = cli.json("prepare", shop)
    cli("train", "--name", "mine", "--members", "choice", "--epochs", 1)
    assert cli.json("prepare", shop) == first
    assert "(mine)" in cli.error("prepare", shop, "--implicit")
    assert cli.json("datasets", "show") == first
    assert cli.json("prepare", shop, "--implicit", "--force")["mean_rating"] is None


@pytest.mark.parametrize(
    ("module", "name", "code"),
    [(os, "fsync", errno.ENOSPC), (os, "replace", errno.EIO), (os, "mkdir", errno.EROFS)],
    ids=["full disk", "failed rename", "read-only folder"],
)
def test_a_failed_write_leaves_the_earlier_set(cli, home, shop, monkeypatch, module, name, code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    first, files = cli.json("prepare", shop), set(home.rglob("*"))
    with monkeypatch.context() as fault:
        fault.setattr(module, name, fail)
        assert os.strerror(code) in cli.error("prepare", shop, "--implicit", "--force")
    assert cli.json("datasets", "show") == first
    assert set(home.rglob("*")) == files


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_kill_leaves_the_earlier_set_and_no_lock(cli, shop):
    first, flags = cli.json("prepare", shop), ["prepare", shop, "--implicit", "--force", "--quiet"]
    run = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *flags], check=False)
    assert run.returncode == -signal.SIGKILL
    assert cli.json("datasets", "show") == first
    assert cli.json(*flags)["mean_rating"] is None


def test_two_runs_at_once_end_with_one_good_copy(cli, home, shop):
    command = [sys.executable, "-m", "rbmrec_cli", "prepare", shop, "--quiet", "--top-items"]
    runs = [subprocess.Popen([*command, top], stdout=subprocess.DEVNULL) for top in "45"]
    assert [run.wait() for run in runs] == [0, 0]
    assert counts(cli.json("datasets", "show")) in [(20, 4, 80), (20, 5, 100)]
    files = [path.name for path in (home / "datasets").iterdir() if path.suffix != ".lock"]
    assert sorted(files) == ["default.txt", "shop.safetensors"]


def test_the_real_reference_split(cli, real_data):
    folder = real_data / "ml-1m-split"
    found = cli.json("prepare", folder / "train.csv.gz", "--test", folder / "test.csv.gz", *WHOLE)
    assert found["splits"] == {"train": 900_189, "valid": 0, "test": 100_020}
    assert found["mean_rating"] == pytest.approx(3.58156, abs=5e-6)


@pytest.mark.parametrize("flags", ["--split new-items", "--title-columns item=movieId"])
def test_a_flag_that_needs_titles_says_so(cli, tmp_path, flags):
    rows = "".join(f"u{n % 7},i{n % 40}\n" for n in range(200))
    (path := tmp_path / "log.csv").write_text("user,item\n" + rows)
    assert "--titles" in cli("prepare", path, *flags.split()).stderr
    assert "--titles" not in cli("prepare", path).stderr
