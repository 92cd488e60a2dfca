"""Files that git tracks although .gitignore matches them, in repositories that git itself made."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from rlm_mcp.guard.walking import Walk

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="git makes the repositories")

TRACKED = [".gitignore", "a.py", f"build/{'deep/' * 40}kept.py", "build/kept.txt", "src/é.log"]
IGNORED = ["build/junk.py", "build/out/junk.py", "src/junk.log"]


def git(folder, *words):
    settings = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *author, *words], cwd=folder, env=settings, check=True, capture_output=True)


def repository(folder, *options):
    for name in TRACKED + IGNORED:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("*.log\nbuild/\n")
    git(folder, "init", *options)
    git(folder, "add", "--force", *TRACKED)
    return folder


def walked(top, pattern=""):
    return sorted(str(Path(entry).relative_to(top)) for entry in Walk(str(top), pattern, top).files())


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize(
    "command",
    [
        "status",
        "update-index --skip-worktree a.py",
        "update-index --index-version 4",
        "update-index --split-index",
    ],
)
def test_every_kind_of_index_is_read(workspace, hashes, command):
    git(repository(workspace, f"--object-format={hashes}"), *command.split())
    assert walked(workspace) == TRACKED
    assert walked(workspace, "**/*.py") == [name for name in TRACKED if name.endswith(".py")]


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
def test_a_split_index_with_no_entries_of_its_own_is_read(workspace, hashes):
    repository(workspace, f"--object-format={hashes}")
    for name in TRACKED:
        os.utime(workspace / name, (1e9, 1e9))  # Or git could not trust its times, and would list it again.
    git(workspace, "update-index", "--refresh", "--split-index")
    assert (workspace / ".git/index").read_bytes()[8:12] == bytes(4)
    assert walked(workspace) == TRACKED


def test_worktrees_and_repositories_inside_a_folder_count(workspace):
    git(repository(workspace / "one"), "commit", "-m", "Start")
    git(workspace / "one", "worktree", "add", "../two")
    assert walked(workspace) == [f"{top}/{name}" for top in ("one", "two") for name in TRACKED]
    assert walked(workspace, "**/*.txt") == ["one/build/kept.txt", "two/build/kept.txt"]


def test_a_damaged_index_is_named_and_the_rest_loads(workspace):
    index = repository(workspace) / ".git/index"
    index.write_bytes(index.read_bytes()[:200])
    walk = Walk(str(workspace), "", workspace)
    assert [entry.name for entry in walk.files()] == [".gitignore", "a.py"]
    assert walk.skipped["git index that cannot be read"] == [str(workspace / ".git")]


def test_a_load_follows_the_index_and_still_refuses_secrets(rlm):
    repository(rlm.folder)
    assert rlm.value("len(load('.'))") == len(TRACKED)
    (rlm.folder / "build/prod.env").write_text("A=1")
    git(rlm.folder, "add", "--force", "src/junk.log", "build/prod.env")
    assert rlm.value("len(load('.'))") == len(TRACKED) + 1
