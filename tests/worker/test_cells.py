import sqlite3
import tarfile
import tomllib
from pathlib import Path

import pytest

CASES = tomllib.loads(Path(__file__).with_name("everyday_python.toml").read_text())["case"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_everyday_python_prints_what_cpython_prints(rlm, case):
    assert rlm.ok("rlm_exec", code=case["code"]).text.split("\n")[0] == case["prints"]


def test_a_function_prints_into_the_cell_that_calls_it(rlm):
    rlm.run('def f(): print("in")')
    assert rlm.run('print("a"); f(); print("b")').text.startswith("a\nin\nb\n")


def test_the_reply_has_the_last_value_and_the_new_variables(rlm):
    reply = rlm.run("import os\nrows = [1, 2]\nprint('n', end='')\n{'a': (1,), 'b': rows}")
    assert reply.text.startswith("n\n{'a': (1,), 'b': [1, 2]}\nSet: rows: list, 2 items\n")
    assert reply.footer.startswith(f"[session {rlm.session} | ok | step 2 |")


def test_a_cell_that_raises_keeps_its_prints_and_variables(rlm):
    reply = rlm.run('kept = 7; print("before")\n[][3]')
    assert reply.is_error and reply.state == "error"
    assert (
        reply.text.startswith("before\n") and "line 2" in reply and "[][3]" in reply and "IndexError" in reply
    )
    assert "rlm_mcp" not in reply
    assert rlm.value("kept") == 7


def test_a_long_output_keeps_head_tail_and_error_and_can_be_read_on(rlm):
    reply = rlm.run('print("HEAD" + "x" * 10**6); print("END"); 1/0')
    assert len(reply.text.encode()) <= 8000
    assert all(part in reply for part in ("HEADxx", "xx\nEND", "ZeroDivisionError"))
    assert 'rlm_get_var(name="output_2"' in reply and "later" in rlm.run("print('later')")
    assert "xx\nEND" in rlm.ok("rlm_get_var", name="output_2", offset=999_990)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise SystemExit", "SystemExit"),
        ("input()", "EOFError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("for _ in range(200): print('汉' * 10**6)", "rlm_get_var"),
        ("['y' * 10**7] * 10**4", "10,000 items"),
        ("raise KeyError('k' * 10**7)", "KeyError"),
        ("print('\\ud800')", "\\ud800"),
        ("import sys; sys.stdout.close(); sys.stdout = None", "| ok |"),
        ("def f(:", "SyntaxError"),
    ],
)
def test_an_unruly_cell_gets_a_small_reply_and_the_session_lives(rlm, code, said):
    rlm.run("kept = 1")
    reply = rlm.run(code)
    assert said in reply and len(reply.text.encode()) <= 8000
    assert rlm.value("kept") == 1


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("eval('1')", "literal_eval"),
        ("run = exec", "exec"),
        ("import subprocess", "load()"),
        ("from urllib import request", "llm_query"),
        ("import ctypes.util", "ctypes"),
        ("import os; os.system('true')", "load()"),
        ("().__class__.__base__.__subclasses__()", "__subclasses__"),
        ("(x for x in []).gi_frame", "gi_frame"),
        ("open('new.txt', 'w')", "rlm_write"),
    ],
)
def test_what_cannot_work_names_the_way_that_does(rlm, code, advice):
    reply = rlm.run(code)
    assert reply.kind == "Refused" and advice in reply


def test_a_variable_may_shadow_a_helper(rlm):
    rlm.run("text = 'a\\nb\\n'\nfor chunk in chunk(text, size=2): pass")
    assert "2 chunks" in rlm.ok("rlm_chunk", variable="text", size=2)
    assert "from rlm import chunk" in rlm.run("chunk(text)")
    rlm.ok("rlm_exec", code="from rlm import chunk")
    assert rlm.value("chunk(text)") == ["a\nb\n"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("open('d/a.csv').read()", "n\n1\n"),
        ("Path('d/a.csv').read_bytes().decode()", "n\n1\n"),
        ("os.read(os.open('d/a.csv', os.O_RDONLY), 1).decode()", "n"),
        ("glob.glob('**/*.csv', recursive=True)", ["d/a.csv"]),
        ("[str(p) for p in Path('.').rglob('*.csv')]", ["d/a.csv"]),
        ("[(top, names) for top, _, names in os.walk('d')]", [["d", ["a.csv"]]]),
        ("tarfile.open('a.tar').extractfile('a').read().decode()", "n\n1\n"),
        ("tokenize.open('d/a.csv').readline()", "n\n"),
        ("sqlite3.connect('a.db').execute('select x from t').fetchall()", [[5]]),
        ("__import__('pandas').read_csv('d/a.csv').n.tolist()", [1]),
        ("asyncio.run(asyncio.to_thread(len, 'ab'))", 2),
        ("str(zoneinfo.ZoneInfo('UTC'))", "UTC"),
    ],
)
def test_ordinary_ways_of_reading_work(rlm, expression, expected):
    (rlm.folder / "d").mkdir()
    (rlm.folder / "d/a.csv").write_text("n\n1\n")
    with tarfile.open(rlm.folder / "a.tar", "w") as archive:
        archive.add(rlm.folder / "d/a.csv", "a")
    database = sqlite3.connect(rlm.folder / "a.db")
    database.executescript("pragma journal_mode=wal; create table t(x); insert into t values (5)")
    database.close()
    rlm.ok(
        "rlm_exec",
        code="import asyncio, glob, os, sqlite3, tarfile, tokenize, zoneinfo; from pathlib import Path",
    )
    assert rlm.value(expression) == expected


def test_the_users_helpers_are_in_the_sandbox_and_the_guide(start, tmp_path):
    (tmp_path / "mine.py").write_text(
        'def halves(text):\n    """Cut in two."""\n    return chunk(text, size=len(text) // 2)\n'
    )
    server = start(helpers=tmp_path / "mine.py")
    assert server.value("halves('abcd')") == ["ab", "cd"]
    assert "halves(text): Cut in two." in server.introduction["instructions"]
    assert "halves(text)" in str(server.request("tools/list").result())


def test_a_broken_helper_file_is_named(start, tmp_path):
    (tmp_path / "mine.py").write_text("1/0")
    reply = start(helpers=tmp_path / "mine.py").run("1")
    assert reply.is_error and "mine.py" in reply and "ZeroDivisionError" in reply


def test_habits_from_scripts_work(rlm):
    rlm.run("f_code = [1]")
    reply = rlm.ok(
        "rlm_exec",
        code="""
import os, sys
sys.stdout.reconfigure(encoding='utf-8')
sys.stdout.buffer.write(b'bytes ')
print('unseen', file=open(os.devnull, 'w'))
def eval(tree): return tree + f_code[0]
try: open('.')
except OSError as error: print(type(error).__name__, eval(1))
f_code = None; f_code = [2]
""",
    )
    assert reply.text.startswith("bytes IsADirectoryError 2\n") and "f_code: list" in reply


def test_a_tool_that_is_called_in_a_cell_is_named_as_a_tool(rlm):
    assert "outside a cell" in rlm.run("rlm_write('x', 'x.txt')")
