import os
import re
import sys

import pytest

from tests.support.server import FORKED, Server, environment

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n"
SECRETS = {
    ".env": "A=hunter2", "deep/.env.local": "A=hunter2", "prod.env": "A=hunter2", ".git/config": "hunter2",
    ".cursor/mcp.json": "hunter2", ".env~": "A=hunter2",
    "deploy": KEY, "server.pem": f"a certificate\n{KEY}", ".aws/credentials": "hunter2",
}  # fmt: skip


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_secrets_are_refused_by_every_route(rlm):
    write(rlm.folder, {**SECRETS, ".env.example": "A=", "a.py": "pass"})
    (rlm.folder / "harmless.txt").symlink_to(".env")
    for name in [*SECRETS, "harmless.txt"]:
        assert rlm.error(f"load({name!r})") == rlm.error(f"open({name!r})") == "Refused"
        reply = rlm.call("rlm_load", path=name)
        assert reply.is_error and name in reply and "hunter2" not in reply
    assert "secret" in rlm.ok("rlm_load", path=".", into="all")
    assert rlm.value("[name.split('/')[1] for name in all]") == [".env.example", "a.py"]
    assert rlm.value("grep('hunter2', __import__('pathlib').Path('.'))") == []


def test_a_dotenv_is_never_loaded(start, workspace, provider):
    for folder in (workspace, workspace.parent):
        write(folder, {".env": "HOSTED_VLLM_API_KEY=sk-from-dotenv\nRLM_MODEL=local\n"})
    start(model="hosted_vllm/scripted", api_base=provider.url).ok("llm_query", query="hello")
    assert "sk-from-dotenv" not in str(provider.requests)


def test_our_own_store_is_a_secret_even_inside_a_root(start, workspace, home):
    server = start(roots=home.parent)
    server.ok("rlm_exec", code="1")
    assert server.error(f"load({str(home / 'canary')!r})") == "Refused"


def test_links_are_followed_only_inside_the_roots(rlm, tmp_path):
    write(tmp_path, {"outside.txt": "outside"})
    write(rlm.folder, {"a.txt": "inside"})
    (rlm.folder / "out.txt").symlink_to(tmp_path / "outside.txt")
    (rlm.folder / "in.txt").symlink_to("a.txt")
    (rlm.folder / "loop").symlink_to(".")
    os.mkfifo(rlm.folder / "pipe")
    assert rlm.error("load('out.txt')") == rlm.error("load('pipe')") == "Refused"
    reply = rlm.ok("rlm_load", path=".")
    assert rlm.value("list(context.values())") == ["inside", "inside"]
    assert all(name in reply for name in ("/out.txt", "/loop", "/pipe"))


def test_gitignore_holds_for_folders_but_not_for_files_asked_for_by_name(rlm):
    write(
        rlm.folder,
        {
            ".gitignore": "*.log\nbuild/\n",
            "src/a.py": "a",
            "src/a.log": "l",
            "build/b.py": "b",
            "[id].py": "i",
        },
    )

    def names(path):
        return [name.partition("/")[2] for name in rlm.value(f"list(load({path!r}))")]

    assert names(".") == [".gitignore", "[id].py", "src/a.py"]
    reply = rlm.ok("rlm_load", path=".")
    assert "/build/" in reply and "/src/a.log" in reply
    assert names("src") == ["src/a.py"]
    assert names("**/*.py") == ["[id].py", "src/a.py"]
    assert names("**/*.log") == names("src/*.log") == ["src/a.log"]
    assert names("build") == ["build/b.py"]
    assert rlm.value("load('[id].py')") == "i"


def test_the_home_folder_is_no_root_until_the_user_allows_one(workspace, home, cli):
    write(workspace, {"data/a.txt": "text"})
    server = Server(workspace, environment(home, HOME=workspace), FORKED)
    try:
        reply = server.call("rlm_load", path=str(workspace / "data/a.txt"))
        assert reply.is_error and f"rlm-mcp config allow {workspace / 'data'}" in reply
        cli("config", "allow", "data")
        server.ok("rlm_load", path=str(workspace / "data/a.txt"))
        assert server.value(f"__import__('os').listdir({str(workspace / 'data')!r})") == ["a.txt"]
    finally:
        server.stop()


def test_write_saves_a_variable_and_overwrites_only_when_asked(start, workspace):
    server = start()
    server.run("rows = [{'a': 1}]; bad = [{'a': 1}, open]")
    server.ok("rlm_write", variable="rows", path="out/rows.jsonl")
    assert "overwrite=true" in server.call("rlm_write", variable="rows[0]", path="out/rows.jsonl")
    assert server.call("rlm_write", variable="bad", path="out/rows.jsonl", overwrite=True).is_error
    assert [(path.name, path.read_text()) for path in (workspace / "out").iterdir()] == [
        ("rows.jsonl", '{"a": 1}\n')
    ]
    server.run("text = 'new'")
    server.ok("rlm_write", variable="text", path="out/rows.txt")
    assert (workspace / "out/rows.txt").read_text() == "new"


@pytest.mark.parametrize(
    "path", ["../out.txt", ".git/hooks/pre-commit", ".bashrc", "a.env", "deploy", "link/x", "up/x"]
)
def test_write_keeps_away_from_what_runs_and_what_is_secret(rlm, path, tmp_path):
    write(rlm.folder, {"deploy": KEY, ".vscode/a": ""})
    (rlm.folder / "link").symlink_to(".vscode")
    (rlm.folder / "up").symlink_to(tmp_path)
    rlm.run("text = 'x'")
    target = path if path.startswith("..") else f"{rlm.session}/{path}"
    assert rlm.call("rlm_write", variable="text", path=target, overwrite=True).is_error
    place = rlm.folder.parent / target
    assert not place.exists() or place.read_text() == KEY


def test_a_cell_cannot_use_the_write_request_itself(rlm):
    rlm.run("from rlm_mcp.protocol import files, link")
    assert rlm.error("link.request(files.WRITE, path='a')") == "Refused"


@pytest.mark.parametrize("pattern", ["*.{py,js", "[a-", "[z-a].py"])
def test_a_bad_glob_is_an_error_and_not_everything(rlm, pattern):
    write(rlm.folder, {"a.txt": "a"})
    assert rlm.error(f"load({pattern!r})") == "BadInput"


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such a name")
def test_a_name_that_is_not_utf8_is_counted(rlm):
    write(rlm.folder, {"ok.txt": "a", os.fsdecode(b"caf\xe9.txt"): "b"})
    assert "/caf" in rlm.ok("rlm_load", path=".")
    assert rlm.value("len(context)") == 1


@pytest.mark.parametrize("marker", [".git/HEAD", "README"])
def test_a_gitignore_above_the_root_has_no_say(start, workspace, marker):
    write(workspace, {"../.gitignore": "*", marker: "", "src/a.py": "a"})
    assert start().value("list(load('src'))") == ["src/a.py"]


def test_no_error_advises_the_home_folder_or_one_above_it(workspace, home):
    write(workspace, {"a.txt": "text"})
    server = Server(workspace, environment(home, HOME=workspace), FORKED)
    try:
        server.run("text = 'x'")
        paths = [".", "a.txt", "*.txt", "etc/a", "/", "/a.txt", "~", "~/a.txt", "~/*", str(workspace.parent)]
        for path in paths:
            for reply in (
                server.call("rlm_load", path=path),
                server.run(f"open({path!r})"),
                server.call("rlm_write", variable="text", path=path),
            ):
                assert reply.is_error
                assert re.findall(r"config allow ([^`]*)", reply.text) == ["FOLDER"], reply.text
    finally:
        server.stop()
