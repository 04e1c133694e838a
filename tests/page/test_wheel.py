"""An installed rbmrec has the page."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest

from rbmrec_cli.http.page import FILES

ROOT = Path(__file__).parents[2]


def test_a_wheel_serves_the_page_outside_the_checkout(trained, spawn, tmp_path):
    pytest.importorskip("setuptools", "70.1", reason="it needs setuptools to build a wheel")
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "rbmrec_cli", source / "rbmrec_cli", ignore=lambda *_: ["__pycache__"])
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    with (site / "rbmrec_cli/http/static/index.html").open("ab") as index:
        index.write(b"installed")  # so that the checkout's copy cannot pass for it
    environment = os.environ | {"PYTHONPATH": str(site)}
    with spawn("serve", "--port", 0, cwd=tmp_path, env=environment) as server:
        try:
            lines = (re.match(r"Open the page at (\S+)", it) for it in server.stderr)
            with httpx.Client(base_url=next(filter(None, lines))[1], trust_env=False) as http:
                for route, file in FILES.items():
                    mark = b"installed" if route == "/" else b""
                    assert http.get(route).content == file.read_bytes() + mark
        finally:
            server.kill()
