"""No accepted flag is ignored, and no output overwrites an input, in any command."""

import json
import os
import re
import subprocess

import pytest
import typer

from rbmrec_cli.cli import command as command_module
from rbmrec_cli.cli.app import app
from rbmrec_cli.cli.overwriting import OUTPUT_FLAGS, check_outputs
from rbmrec_cli.errors import UsageError

ROOT = typer.main.get_command(app)
# These name one thing by their nature, and so keep their last value as a setting does.
SINGLE = {*OUTPUT_FLAGS, "--model", "--data", "--against", "--predictions", "--lists"}
SINGLE_IN = {"fetch": {"--from"}, "inspect": {"--user"}}


def tree(words=(), command=ROOT):
    for name, below in getattr(command, "commands", {}).items():
        yield (*words, name), below
        yield from tree((*words, name), below)


COMMANDS = dict(tree())
everywhere = pytest.mark.parametrize("words", COMMANDS, ids=" ".join)


def options(command):
    return [flag for flag in command.params if flag.param_type_name == "option"]


def usage(flag):
    return (flag.get_help_record(typer.Context(ROOT)) or [""])[0]


def samples(flag):
    choices = re.search(r"<([\w-]+(?:\|[\w-]+)+)>", usage(flag))
    return choices[1].split("|")[:2] if choices else ["1", "1" if flag.max == 1 else "2"]


def required(command):
    return [
        word
        for flag in command.params
        if flag.required
        for word in [*flag.opts[: flag in options(command)], samples(flag)[0]]
    ]


def names_files(flag):
    return re.search("FILE|FOLDER|PATH|SOURCE|<path>", usage(flag))


@pytest.fixture
def parsed(monkeypatch, capsys):
    """Runs a command line up to the point where its job would start, and gives its flags."""

    def run(*words):
        found = {}

        def stop(command, values):
            found.update({flag.opts[0]: values.get(flag.name) for flag in command.params})
            raise UsageError("stopped")

        monkeypatch.setattr(command_module, "check_outputs", stop)
        with pytest.raises(SystemExit, match="2"):
            ROOT.main([*words], "rbmrec")
        return found, capsys.readouterr().err

    return run


@everywhere
def test_a_repeated_flag_is_used_each_time_or_keeps_its_last_value_with_a_note(parsed, words):
    command = COMMANDS[words]
    flags = [flag for flag in options(command) if not flag.is_flag]
    twice = [word for flag in flags for value in samples(flag) for word in (flag.opts[0], value)]
    values, notes = parsed(*words, *required(command), *twice)
    for flag in flags:
        name, last = flag.opts[0], samples(flag)[1]
        if flag.multiple:
            assert len(values[name]) == 2
            continue
        assert str(values[name]) in (last, f"{last}.0")
        assert re.search(f"^{name} is given . times, and the last counts: {last}$", notes, re.M)
        if names_files(flag) or re.search(r"\b(ID|TITLE|ITEM)\b", usage(flag)):
            assert name in SINGLE | SINGLE_IN.get(words[0], set())


@pytest.mark.parametrize("words", [words for words in COMMANDS if words[1:]], ids=" ".join)
def test_the_flag_of_a_group_reaches_its_subcommand_or_is_refused(parsed, words):
    group, command = COMMANDS[words[:-1]], COMMANDS[words]
    for flag in options(group):
        given = [flag.opts[0], *([] if flag.is_flag else samples(flag)[:1])]
        before = parsed(*words[:-1], *given, words[-1], *required(command))
        assert before == parsed(*words, *given, *required(command))
        assert before[0] or "No such option" in before[1]


def test_the_flags_before_any_command_reach_it(cli):
    assert [flag.name for flag in options(ROOT)][:3] == ["version", "quiet", "debug"]
    assert cli("-q", "models", "list", "--data", "a", "--data", "b").stderr == ""
    assert "Traceback" in cli.error("--debug", "models", "rm", "nothing")


def test_a_note_on_a_repeated_url_leaves_out_its_password(parsed):
    _, notes = parsed("tune", "--storage", "a", "--storage", "postgresql://me:secret@host/db")
    assert "@host/db" in notes and "secret" not in notes


def test_a_wrong_choice_lists_the_right_ones(cli):
    message = cli.error("prepare", "x", "--split", "loo", code=2)
    assert "'--split': 'loo' is not one of 'random'" in message


@everywhere
def test_no_output_may_be_another_of_the_commands_files(words, tmp_path):
    command, file = COMMANDS[words], tmp_path / "mine.csv"
    file.touch()
    os.link(file, link := tmp_path / "link.csv")
    for output in [flag for flag in options(command) if flag.opts[0] in OUTPUT_FLAGS]:
        check_outputs(command, {output.name: link})
        for other in [flag for flag in command.params if names_files(flag) and flag is not output]:
            value = file if "<path>" in usage(other) else str(file)
            with pytest.raises(UsageError, match="would overwrite"):
                check_outputs(command, {output.name: link, other.name: [value]})


def test_ratings_are_not_replaced_by_their_summary(cli, spawn, inputs, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (path := folder / "mine.csv").write_bytes(content := (inputs / "ids.csv").read_bytes())
    flags = ("--ratios", "100/0/0", "--out")
    for source in (path, folder):
        assert "would overwrite" in cli.error("prepare", source, *flags, path, code=2)
    with path.open() as redirected:
        process = spawn("prepare", "-", *flags, path, stdin=redirected, stdout=subprocess.DEVNULL)
        assert "would overwrite" in process.communicate()[1]
    assert path.read_bytes() == content
    for _ in range(2):  # an earlier result may be replaced
        cli("prepare", path, *flags, folder / "summary.json")
    assert json.loads((folder / "summary.json").read_text())["data"] == "mine"


def test_no_output_goes_among_the_stored_files(cli, trained, home, tmp_path):
    before = trained.read_bytes()
    (link := tmp_path / "scores.csv").symlink_to(trained)
    for words in [
        ("eval", "--out", link),
        ("tune", "--storage", home / "datasets/default.txt"),
        ("tune", "--storage", f"sqlite:///{trained}"),
    ]:
        assert "rbmrec's own files" in cli.error(*words, code=2)
    assert trained.read_bytes() == before
