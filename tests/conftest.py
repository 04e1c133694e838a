import json
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from rbmrec_cli.cli.app import app

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has its own empty RBMREC_HOME."""
    monkeypatch.setenv("RBMREC_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RBMREC_DEVICE", "cpu")
    monkeypatch.delenv("RBMREC_THREADS", raising=False)
    return tmp_path / "home"


class Cli:
    """Runs a command in this process, and checks its exit code."""

    def __call__(self, *args, code=0, stdin=None):
        result = CliRunner().invoke(app, [*map(str, args)], input=stdin, prog_name="rbmrec")
        assert result.exit_code == code, result.output
        assert "Unexpected" not in result.stderr
        assert "Traceback" not in result.stderr or "--debug" in args
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def error(self, *args, code=1, **options):
        return self(*args, code=code, **options).stderr


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(scope="session")
def inputs():
    return Path(__file__).parent / "inputs"


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RBMREC_TEST_DATA")
    if not folder:
        pytest.skip("RBMREC_TEST_DATA does not name a folder of real rating sets")
    return Path(folder).resolve()
