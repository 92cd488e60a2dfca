"""Text files, folders and limits, through the real server and a confined worker."""

import bz2
import csv
import gzip
import lzma
import os
import py_compile

import pytest

from tests.support import making

FRENCH = "Le café où nous déjeunions était fermé, et l’été s’achevait déjà.\n" * 20
RUSSIAN = "Утром поезд опоздал на два часа, и мы долго ждали его на станции.\n" * 20
JAPANESE = "今朝は電車が遅れたので、私たちは駅で長い間待っていました。\n" * 20
PLAIN = "an ordinary line of a log\n" * 60_000
PACKERS = {"gz": gzip, "BZ2": bz2, "xz": lzma}


def hits_in(expression):
    return f"[(h.source, h.start, h.start_line, h) for h in {expression}]"


def test_common_encodings_and_line_ends_load_as_the_same_text(rlm):
    samples = [
        *((FRENCH, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252")),
        *((RUSSIAN, name) for name in ("cp1251", "koi8-r")),
        *((JAPANESE, name) for name in ("shift_jis", "euc-jp")),
    ]
    for number, (text, name) in enumerate(samples):
        (rlm.folder / name).write_bytes(text.replace("\n", ["\n", "\r\n", "\r"][number % 3]).encode(name))
        assert rlm.value(f"load({name!r})") == text, name


@pytest.mark.parametrize(
    ("text", "encoding"), [(FRENCH, "utf-8"), (FRENCH, "cp1252"), (RUSSIAN, "cp1251")], ids=range(3)
)
def test_an_encoding_that_shows_only_late_is_found(rlm, text, encoding):
    (rlm.folder / "late.log").write_bytes((PLAIN + text).encode(encoding))
    assert encoding in rlm.ok("rlm_load", path="late.log")
    assert rlm.value(f"context[{len(PLAIN)}:]") == text
    assert rlm.value("grep(r'[^ -~]', Path('late.log'))[0]") == text.partition("\n")[0]


def test_a_weak_guess_is_called_one_and_can_be_overridden(rlm):
    (rlm.folder / "short.txt").write_bytes(b"caf\xe9\n")
    assert "encoding=" in rlm.ok("rlm_load", path="short.txt")
    assert "encoding=" not in rlm.ok("rlm_load", path="short.txt", encoding="latin-1", into="named")
    assert "U+FFFD" in rlm.ok("rlm_load", path="short.txt", encoding="utf-8", into="forced")
    assert rlm.value("[named, forced]") == ["café\n", "caf\ufffd\n"]


def test_odd_characters_neither_end_a_line_nor_make_text_binary(rlm):
    texts = {
        "breaks": "a\fb\u2028c\x85d\n",
        "nul": f"\0{PLAIN}é\n",
        "empty": "",
    }
    for name, text in texts.items():
        (rlm.folder / name).write_text(text, encoding="utf-8")
        assert rlm.value(f"[len(t := load({name!r})), t[-99:]]") == [len(text), text[-99:]]
    assert rlm.value("grep('d', load('breaks'))[0].start_line") == 1


def test_packed_files_load_and_stream(rlm):
    for suffix, packer in PACKERS.items():
        (rlm.folder / f"t.csv.{suffix}").write_bytes(packer.compress("id;name\r\n007;Zoë\r\n".encode()))
        assert rlm.value(f"load('t.csv.{suffix}', 'records')") == [{"id": "007", "name": "Zoë"}]
    assert rlm.value("grep('007', Path('t.*'))") == ["007;Zoë"] * 3


def test_a_folder_gives_a_map_and_counts_what_it_skipped(rlm):
    (rlm.folder / "src").mkdir()
    for name, content in {
        "src/app.py": b"print(1)\n",
        "src/page.html": b"<p onclick='go()'>Hi</p>\n",
        ".gitignore": b"*.tmp\n",
        "a.tmp": b"x",
        ".env": b"KEY=1",
        "logo.png": b"\x89PNG\r\n\x1a\n" + bytes(range(256)),
        "torn.gz": gzip.compress(PLAIN.encode())[:99],
    }.items():
        (rlm.folder / name).write_bytes(content)
    py_compile.compile(rlm.folder / "src/app.py", rlm.folder / "app.pyc", "a.py")
    os.mkfifo(rlm.folder / "pipe")
    (rlm.folder / "loop").symlink_to(rlm.folder)
    reply = rlm.ok("rlm_load", path=".")
    assert rlm.value("len(context)") == 3
    for skipped in ("a.tmp", ".env", "logo.png", "torn.gz", "app.pyc", "pipe", "loop"):
        assert f"{rlm.folder.name}/{skipped}" in reply
    assert rlm.value(f"context['{rlm.folder.name}/src/page.html']") == "<p onclick='go()'>Hi</p>\n"
    assert "logo.png" in rlm.ok("rlm_exec", code="hits = grep('print|onclick', Path('.'))")
    assert rlm.value(hits_in("hits")) == rlm.value(hits_in("grep('print|onclick', context)"))


def test_a_streamed_hit_stands_where_the_loaded_one_does(rlm):
    text = (PLAIN + "naïve needle\n") * 3
    (rlm.folder / "big.log").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    streamed = rlm.value(hits_in("grep('needle', Path('big.log'), around=1)"))
    assert [line for _, _, line, _ in streamed] == [60_000, 120_001, 180_002]
    assert streamed == rlm.value(hits_in("grep('needle', load('big.log'), around=1)"))


def test_grep_says_when_a_path_was_given_as_text(rlm):
    (rlm.folder / "a.log").write_text("needle\n")
    assert "Path('a.log')" in rlm.run("grep('needle', 'a.log')")


def test_search_works_in_the_sandbox(rlm):
    (rlm.folder / "a.js").write_text("retryUpload()\n")
    (rlm.folder / "b.js").write_text("other()\n")
    assert rlm.value("search('uploads retried', load('.'))") == ["retryUpload()\n"]


def test_records_come_from_a_folder_or_from_pasted_text(rlm):
    for name, text in {"a.CSV": "n,m\n1,2\n", "b.jsonl": '\n{"n": 3}\n', "notes.md": "x,y\n1,2\n"}.items():
        (rlm.folder / name).write_text(text)
    assert "notes.md" in rlm.ok("rlm_load", path=".", format="records")
    assert rlm.value("[(r['n'], r.source.split('/')[1], r.start_line) for r in context]") == [
        ["1", "a.CSV", 2],
        [3, "b.jsonl", 2],
    ]
    rlm.ok("rlm_load", text="n;m\r\n007;2\r\n", format="records", into="pasted")
    assert rlm.value("pasted") == [{"n": "007", "m": "2"}]


def test_a_load_and_a_write_change_only_formulas(rlm):
    rows = [["id", "note"], ["007", ' two\nlines, "é" '], ["-5", "=1+1"]]
    with open(rlm.folder / "in.csv", "w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(rows)
    rlm.ok("rlm_load", path="in.csv", format="records")
    assert "1 cell" in rlm.ok("rlm_write", variable="context", path=str(rlm.folder / "out.csv"))
    with open(rlm.folder / "out.csv", encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [*rows[:2], ["-5", "'=1+1"]]


def test_bad_input_names_the_cause_and_the_session_goes_on(rlm):
    for name, content in {"a.bin": bytes(range(256)), "a.txt": b"x", "a.gz": b"x", "a.xlsx": b"x"}.items():
        (rlm.folder / name).write_bytes(content)
    rlm.ok("rlm_exec", code="kept = 1")
    for arguments, cause in [
        ("'a.bin'", "encoding="),
        ("'*.bin'", "a.bin"),
        ("'a.text'", "a.txt"),
        ("'a.gz'", "GZ"),
        ("'a.xlsx'", "XLSX"),
        ("'a.txt', encoding='rot13'", "'rot13'"),
        ("'a.txt', 'csv'", "'records'"),
        ("'a.txt', at='rows'", "format='records'"),
        ("'a.txt', 'records', separator=';;'", "';;'"),
        ("['a.txt']", "glob"),
    ]:
        reply = rlm.run(f"load({arguments})")
        assert reply.is_error and cause in reply, reply.text
    assert rlm.value("kept") == 1


def test_what_will_not_fit_is_refused_and_can_be_streamed(rlm):
    with open(rlm.folder / "big.log", "w") as file:
        file.writelines([PLAIN] * 100 + ["needle\n"])
    (rlm.folder / "rows.csv").write_text("a,b\n" + "1,2\n" * 3_000_000)
    (rlm.folder / "one-line.txt").write_text("x" * 20_000_000)
    for suffix, packer in PACKERS.items():
        (rlm.folder / f"bomb.{suffix}").write_bytes(packer.compress(b"a" * 2**22) * 4000)
    rlm.configure(memory_mb=256)
    rlm.run("from pathlib import Path")
    for path, format in [
        ("big.log", "text"),
        ("rows.csv", "records"),
        *((f"bomb.{s}", "text") for s in PACKERS),
    ]:
        reply = rlm.call("rlm_load", path=path, format=format)
        assert reply.is_error and "RLM_MEMORY_MB" in reply and "grep(pattern, Path(path))" in reply, (
            reply.text
        )
    assert rlm.value("grep('needle', Path('big.log'))[0].start_line") == 6_000_001
    assert rlm.error("grep('line', Path('big.log'))") == "OverLimit"
    assert rlm.error("grep('y', Path('one-line.txt'))") == "BadInput"


@pytest.mark.parametrize(
    ("data", "line"),
    [
        (FRENCH.encode() * 100 + b"It\x92s fine\n", 2001),
        (b"\x92\n" + RUSSIAN.encode(), 1),
        ("ok\ncafé\n".encode() + b"plain words\n" * 99 + b"\xff\n", 102),
        ("item,price\nTea,£3.20\nScone,£2.80\n".encode("cp1252"), 2),
    ],
    ids=range(4),
)
def test_a_doubtful_encoding_names_the_line_and_garbles_nothing(rlm, data, line):
    (rlm.folder / "a.txt").write_bytes(data)
    for code in ("load('a.txt')", "grep('é', Path('a.txt'))"):
        reply = rlm.run(code)
        assert reply.is_error and f"line {line}" in reply and "encoding=" in reply, reply.text
    assert rlm.value("load('a.txt', encoding='utf-8')[-999:]") == data.decode(errors="replace")[-999:]


def test_a_log_reads_as_a_terminal_shows_it_with_the_lines_of_grep(rlm):
    log = "\x1b[32mstart\x1b[0m\r\n10%\r\x1b[2K99%\n" + "\0" * 99 + "\x1b[1;31mERROR\x1b(B\x1b[m café\r\r\n"
    for padding in (0, 4096, 3 * 2**20):
        (rlm.folder / "a.log").write_bytes(bytes(padding) + log.encode() + bytes(padding))
        assert rlm.value("load('a.log')") == "start\n10%\r99%\nERROR café\n"
        streamed = rlm.value(hits_in("grep('^ERROR caf', Path('a.log'))"))
        assert [hit[1:] for hit in streamed] == [[14, 3, "ERROR café"]]


def test_rotated_files_and_suffixes_in_either_case_are_found(rlm):
    names = ["e.jsonl", "e.jsonl.1", "e.jsonl-20240301", "e.jsonl.2.gz", "e.jsonl.3.zst", "F.JSONL"]
    for number, name in enumerate(names):
        pack = {"gz": gzip.compress, "zst": making.zstd}.get(name.rpartition(".")[2], bytes)
        (rlm.folder / name).write_bytes(pack(b'{"n": %d}\n' % number))
    assert rlm.value("sorted(record['n'] for record in load('.', 'records'))") == [0, 1, 2, 3, 4, 5]
    assert "e.jsonl.1" in rlm.ok("rlm_load", path="*.jsonl")
    assert rlm.value("[len(load(glob)) for glob in ('*.jsonl', '**/*.{jsonl,csv}', '*.jsonl*')]") == [2, 2, 6]


def test_settings_give_records_only_where_nothing_else_does(rlm):
    (rlm.folder / "a.yaml").write_text("name: a\ntags: [x, y]\n")
    (rlm.folder / "b.xml").write_text("<t><name>b</name><c n='1'/><c n='2'/></t>")
    assert rlm.value("[record['name'] for record in load('.', 'records')]") == ["a", "b"]
    (rlm.folder / "c.json").write_text('{"name": "c", "tags": ["x"]}')
    assert rlm.value("load('.', 'records')") == [{"name": "c", "tags": ["x"]}]
