"""Installed outside the checkout, as users install it. Only the package is new: its dependencies are this environment's."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.server import Server, environment

CHECKOUT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command, **options):
    subprocess.run([*map(str, command)], check=True, **options)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_serves_the_tools(route, tmp_path, workspace, home):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(
        CHECKOUT, source, ignore=shutil.ignore_patterns(".venv*", ".git", ".*_cache", "__pycache__")
    )
    if route == "wheel":
        run(*UV, "build", "--python", sys.executable, "--wheel", "--out-dir", tmp_path / "dist", source)
        (target,) = (tmp_path / "dist").glob("*.whl")
    else:
        for words in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "t"],
        ):
            run("git", *words, cwd=source)
        target = f"git+{source.as_uri()}"
    run(*UV, "venv", "--python", sys.executable, venv)
    run(*UV, "pip", "install", "--python", venv, "--no-deps", target)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)
    (workspace / "a.txt").write_text("a\nb\n")
    server = Server(workspace, environment(home), [venv / "bin/rlm-mcp"])
    try:
        assert len(server.request("tools/list").result()["tools"]) == 9
        assert server.value("chunk(load('a.txt'), size=2)") == ["a\n", "b\n"]
        assert server.value("__import__('rlm_mcp').__file__").startswith(str(venv))
    finally:
        server.stop()
