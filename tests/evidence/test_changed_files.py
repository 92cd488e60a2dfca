"""A file that changes on disk after it was loaded."""

import contextlib
import os
import sqlite3

import pytest

from tests.evidence.receipts import complete, events_of

OLD = "def charge(card):\n    return card.total * 100\n"
NEW = "def charge(card):\n    return card.total * 250\n"
RELOAD = "load('"


@pytest.fixture
def pay(rlm):
    """The name of a loaded file that has since been edited, to the same size and with its old time."""
    file = rlm.folder / "pay.py"
    file.write_text(OLD)
    (rlm.folder / "other.py").write_text("print('fine')\n")
    rlm.ok("rlm_exec", code="files = load('.'); text = load('pay.py'); hits = grep('card', files)")
    before = file.stat()
    file.write_text(NEW)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    return f"{rlm.session}/pay.py"


def test_each_use_says_which_file_changed_and_how_to_reload_it(rlm, pay):
    cells = [
        "len(grep('250', files))",
        "len(search('charge', files))",
        "len(chunk(files))",
        "len(llm_query('changed', hits[0]))",
        "len(llm_batch('changed', [line.strip() for line in text.splitlines()]))",
        "text.count('100')",
        f"len(files[{pay!r}])",
        "sum('card' in each for each in files.values())",
        "text.index('250')",
    ]
    for code in cells:
        assert f"{RELOAD}{pay}')" in rlm.run(code), code
    assert f"{RELOAD}{pay}')" in rlm.ok("rlm_get_var", name=f"files[{pay!r}]")
    assert f"{RELOAD}{pay}')" in rlm.ok("rlm_chunk", variable="files")
    assert f"{RELOAD}{pay}')" in rlm.ok("llm_batch", query="changed", variable="hits")


def test_a_step_that_does_not_use_the_old_text_says_nothing(rlm, pay):
    other = pay.replace("pay", "other")
    for code in [
        "1 + 1",
        f"files[{other!r}].upper()",
        f"files[{pay!r}] = load({pay!r})",
        "len(grep('card', files))",
    ]:
        assert pay not in rlm.ok("rlm_exec", code=code).text.split("Set:")[0], code
    assert pay in rlm.run("len(text)")


def test_the_current_line_is_checked_and_the_old_one_is_marked(rlm, pay):
    receipt = complete(rlm, "x", [f"{pay}:2: total * 250", f"{pay}:2: total * 100", f"{pay}:1: def charge"])
    assert [citation["outdated"] for citation in receipt["citations"]] == [False, True, False]
    assert [2, "    return card.total * 250"] in receipt["citations"][0]["lines"]
    assert pay in receipt["doubts"][0]
    receipt = complete(rlm, code="rlm_complete('x', hits)")
    assert [citation["outdated"] for citation in receipt["citations"]] == [False, True]
    receipt = complete(rlm, f"See {pay}:1 and {pay}:2.")
    assert receipt["places"] == 1 and f"{pay}:2" in receipt["doubts"][0]


def test_after_a_reload_the_old_line_is_still_not_current(rlm, pay):
    rlm.ok("rlm_exec", code="files = load('.')")
    receipt = complete(rlm, "x", [f"{pay}:2: total * 100"])
    assert (receipt["citations"][0]["outdated"], receipt["doubts"]) == (True, [])
    rlm.ok("rlm_exec", code="del text, hits")
    assert rlm.call("rlm_complete", answer="x", citations=[f"{pay}:2: total * 100"]).is_error


def test_a_file_that_is_gone_is_named_and_its_lines_are_marked(rlm, pay):
    (rlm.folder / "pay.py").unlink()
    assert pay in rlm.run("len(grep('card', files))")
    assert complete(rlm, "x", [f"{pay}:1: def charge"])["citations"][0]["outdated"]


def test_a_touched_file_has_not_changed_and_is_read_only_once_to_tell(rlm):
    files = {"a.html": "<p>markup</p>\n", "t.csv": "id,body\n1,hello\n", "latin.txt": "caf\xe9\n"}
    for name, content in files.items():
        (rlm.folder / name).write_text(content, "latin-1")
    rlm.ok("rlm_exec", code="files = load('.', encoding='latin-1'); del files[min(files, key=len)]")
    rlm.ok("rlm_exec", code="rows = load('t.csv', 'records')")
    for name, content in files.items():
        (rlm.folder / name).unlink()
        (rlm.folder / name).write_text(content, "latin-1")
    reads = sum(event["type"] == "read" for event in events_of(rlm))
    for _ in range(2):
        assert RELOAD not in rlm.ok("rlm_exec", code="len(grep('a', files)), len(rows)")
    assert sum(event["type"] == "read" for event in events_of(rlm)) == reads + 3
    assert complete(rlm)["doubts"] == []


def test_a_record_of_a_changed_table_is_current_only_if_its_row_is(rlm):
    (rlm.folder / "t.csv").write_text('id,body\n1,"says ""hi"""\n2,refund asked\n')
    rlm.ok("rlm_exec", code="rows = load('t.csv', 'records')")
    (rlm.folder / "t.csv").write_text('id,body\n1,"says ""hi"""\n2,refund refused\n')
    assert "'records')" in rlm.run("len(rows)")
    receipt = complete(rlm, code="rlm_complete('x', rows)")
    assert [citation["outdated"] for citation in receipt["citations"]] == [False, True]


def test_a_step_looks_only_at_the_files_that_it_uses(rlm):
    for number in range(300):
        (rlm.folder / f"{number:03}.txt").write_text("word\n")
    spy = "import os; looked = []; stat = os.stat; os.stat = lambda p, **o: looked.append(p) or stat(p, **o)"
    rlm.ok("rlm_exec", code=f"files = load('.'); {spy}")

    def files_looked_at(code):
        rlm.ok("rlm_exec", code=f"looked.clear(); {code}")
        return rlm.value("len({p for p in looked if str(p).endswith('.txt')})")

    assert files_looked_at("1 + 1") == 0
    assert files_looked_at(f"files['{rlm.session}/299.txt']") == 1
    assert files_looked_at("len(files)") <= 100
    assert files_looked_at("grep('zebra', files)") == 300


def test_a_file_that_is_added_to_a_loaded_folder_is_told_until_it_is_loaded(rlm):
    (rlm.folder / "src/empty").mkdir(parents=True)
    (rlm.folder / "src/.gitignore").write_text("*.tmp\n")
    (rlm.folder / "src/pay.py").write_text(OLD)
    rlm.ok("rlm_exec", code="files = load('src'); notes = 'mine'")
    rlm.ok("rlm_session", action="close")
    (rlm.folder / "src/ignored.tmp").write_text("charge\n")
    (rlm.folder / "src/built.bin").write_bytes(bytes(range(256)) * 9)
    rlm.ok("rlm_write", variable="notes", path=f"{rlm.folder}/src/notes.md")
    assert RELOAD not in rlm.run("references('charge', files)")
    assert complete(rlm)["doubts"] == []
    (rlm.folder / "src/empty/shop.py").write_text("charge(1)\n")
    assert "shop.py" in rlm.run("references('charge', files)")
    assert "shop.py" in complete(rlm)["doubts"][0]
    assert "shop.py" not in rlm.run(f"len(files['{rlm.session}/src/pay.py'])")
    assert RELOAD not in rlm.run("files = load('src'); references('charge', files)")
    assert complete(rlm)["doubts"] == []


def test_only_a_file_that_the_same_load_would_take_counts_as_added(rlm):
    for name in ("a.csv", "b.csv"):
        (rlm.folder / name).write_text("id,n\n1,2\n")
    rlm.ok("rlm_exec", code="rows = load('.', 'records'); texts = load('*.csv')")
    (rlm.folder / "notes.txt").write_text("words\n")
    assert "notes.txt" not in rlm.run("len(rows), len(texts)")
    (rlm.folder / "c.csv").write_text("id,n\n3,4\n")
    assert "c.csv" in rlm.run("len(rows)")


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.csv", "x,y\n1,2\n", "'records', header=0"),
        ("a.log", "2024-03-01 10:00:00 INFO up\n", "'records', timezone='Asia/Tokyo'"),
        ("a.txt", "plain\n", "encoding='koi8-r'"),
    ],
)
def test_the_advice_to_reload_repeats_the_loads_options(rlm, name, text, options):
    (rlm.folder / name).write_text(text)
    rlm.ok("rlm_exec", code=f"data = load({name!r}, {options})")
    (rlm.folder / name).write_text(text * 2)
    assert f"{name}', {options})" in rlm.ok("rlm_exec", code="len(data)")


def test_rows_that_came_to_a_database_after_its_load_are_not_taken_for_loaded_ones(rlm):
    with contextlib.closing(sqlite3.connect(rlm.folder / "a.db", isolation_level=None)) as database:
        database.executescript("create table t (word); insert into t values ('one'), ('two')")
        rlm.ok("rlm_exec", code="rows = load('a.db', 'records')")
        database.execute("insert into t values ('three'), ('four'), ('five')")
    rlm.ok("rlm_exec", code="len(rows), llm_batch('Later?', [{'word': 'three'}, {'word': 'four'}])")
    assert complete(rlm)["fraction"] == 0
