"""Records from tables, as people save them. Files and workbooks are in test_load.py and test_workbooks.py."""

import re

import pytest

from rlm_mcp.errors import BadInput
from tests.files.reading import ORDERS, read


@pytest.mark.parametrize(
    "text",
    [
        'id,item,price\n007,"tea, green",1.50\n008,rye,-5',
        "id;item;price\n007;tea, green;1.50\n008;rye;-5\n",
        "id\titem\tprice\n007\ttea, green\t1.50\n008\trye\t-5\n",
        "id|item|price\n007|tea, green|1.50\n008|rye|-5\n",
        "sep=;\nid;item;price\n007;tea, green;1.50\n008;rye;-5\n",
        '"id","item","price"\n"007","tea, green","1.50"\n"008","rye","-5"\n',
        'id, item, price\n007, "tea, green", 1.50\n008, rye, -5\n',
        'id ,item ,price \n007,"tea, green",1.50\n008,rye,-5\n',
        'id,item,price,\n007,"tea, green",1.50,\n008,rye,-5,\n',
        ',,,\n,id,item,price\n,007,"tea, green",1.50\n,008,rye,-5\n',
        'id,item,price\n\n007,"tea, green",1.50\n  \n008,rye,-5\n,,\n,,\n',
        'Orders\n\nid,item,price\n007,"tea, green",1.50\n008,rye,-5\n',
        'Orders,,\nid,item,price\n007,"tea, green",1.50\n008,rye,-5\n',
        "Orders, March\nShop;North\n\nid;item;price\n007;tea, green;1.50\n008;rye;-5\n",
        '```csv\nid,item,price\n007,"tea, green",1.50\n008,rye,-5\n```\n',
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ""])
def test_a_table_reads_the_same_however_it_was_saved(text, suffix):
    assert read(text, suffix)[0] == ORDERS


def test_rows_know_their_offsets_and_lines():
    text = 'Title\n\na,b\n1,"two\nlines"\n\n3,4\n'
    records, remarks = read(text)
    assert [(text[r.start : r.end], r.start_line, r.end_line) for r in records] == [
        ('1,"two\nlines"', 4, 5),
        ("3,4", 7, 7),
    ]
    assert records[0].origin.lines == 7
    assert "line 3" in remarks
    assert "2 empty" in remarks


@pytest.mark.parametrize(
    ("text", "expected", "remark"),
    [
        ("a;b\n1,5;2,5\n3,5;4\n", [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4"}], "';'"),
        ("a,a,a_2\n1,2,3\n", [{"a": "1", "a_3": "2", "a_2": "3"}], "'a_3'"),
        (",a\n0,x\n1,y\n", [{"column_1": "0", "a": "x"}, {"column_1": "1", "a": "y"}], "'column_1'"),
        (
            "a,b,\n1,2,\n3,4,x\n",
            [{"a": "1", "b": "2", "column_3": ""}, {"a": "3", "b": "4", "column_3": "x"}],
            "column_3",
        ),
        ("a,b,c\n1,2,3\n4,5\n", [{"a": "1", "b": "2", "c": "3"}, {"a": "4", "b": "5", "c": ""}], "line 3"),
        ("1,2\n3,4\n", [{"1": "3", "2": "4"}], "header=0"),
        ("a,n\nx,1\nTotal,1\n", [{"a": "x", "n": "1"}, {"a": "Total", "n": "1"}], "line 3"),
        (
            "m,t\nkg,s\n1,2\n3,4\n",
            [{"m": "kg", "t": "s"}, {"m": "1", "t": "2"}, {"m": "3", "t": "4"}],
            "line 2",
        ),
    ],
)
def test_what_is_odd_in_a_table_is_kept_and_said(text, expected, remark):
    records, remarks = read(text)
    assert records == expected
    assert remark in remarks


def test_one_column_is_not_split_at_its_punctuation():
    records, _ = read('note\nfine\n"slow, late"\nbad; again\nok\ngood\n')
    assert [record["note"] for record in records] == ["fine", "slow, late", "bad; again", "ok", "good"]


def test_a_few_late_semicolons_are_no_separator_but_ragged_rows_keep_theirs():
    assert read("note\n" + "fine\n" * 30 + "a; b\nc; d\n")[0][-1] == {"note": "c; d"}
    assert read("a;b;c;d\n1;2;3\n1;2\n")[0][-1] == {"a": "1", "b": "2", "c": "", "d": ""}


def test_spaces_quotes_and_long_cells_stay_as_typed():
    assert read(f"a,b\n x ,{'y' * 200_000}\n")[0] == [{"a": " x ", "b": "y" * 200_000}]
    assert read('a\tb\n"Hi" she said\t2\n', ".tsv")[0] == [{"a": '"Hi" she said', "b": "2"}]


def test_the_caller_can_name_the_header_and_the_separator():
    assert read("1:2\n", header=0, separator=":")[0] == [{"column_1": "1", "column_2": "2"}]
    assert read("x,y\na,b\n1,2\n", header=2)[0] == [{"a": "1", "b": "2"}]
    with pytest.raises(BadInput, match="header=9"):
        read("a,b\n1,2\n", header=9)


@pytest.mark.parametrize(
    ("text", "suffix", "broken"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", ".csv", "3,4,5"),
        ('a,b\n1,2\n3,"4\n6,7\n', ".csv", '3,"4'),
        ('{"a": 1}\n\n{"a": 2\n{"a": 3}\n', ".jsonl", '{"a": 2'),
    ],
)
def test_a_broken_row_is_an_error_with_its_line_or_is_kept_on_request(text, suffix, broken):
    with pytest.raises(BadInput, match=r"line 3\b.*keep_broken"):
        read(text, suffix)
    records, remarks = read(text, suffix, keep_broken=True)
    assert (len(records), records[1], records[1].start_line) == (3, {"unparsed": broken}, 3)
    assert "line 3" in remarks


def test_prose_is_not_taken_for_a_table():
    with pytest.raises(BadInput, match="separator="):
        read("It rained.\nWe left, at last.\nNobody came.\nThe end.\n", ".txt")


STRAY = 'id,stars,text\n1,5,Fine\n2,2,"Waterproof\n3,4,Early\n4,3,Only 12"\n5,5,Again\n'


def test_two_stray_quotes_swallow_no_rows():
    texts = ["Fine", '"Waterproof', "Early", 'Only 12"', "Again"]
    assert [record["text"] for record in read(STRAY.replace(",", "\t"), ".tsv")[0]] == texts
    with pytest.raises(BadInput, match="line 3"):
        read(STRAY)
    for option in ({"quotes": False}, {"keep_broken": True}):
        assert [record["text"] for record in read(STRAY, **option)[0]] == texts
    assert len(read(STRAY, quotes=True)[0]) == 3


@pytest.mark.parametrize(
    "cell", ["Call\nthen ring", "Dear Bo\nthanks, Al", "def f():\n\treturn 1", 'Says "hi"']
)
@pytest.mark.parametrize(("separator", "suffix"), [(",", ".csv"), ("\t", ".tsv")])
def test_real_quoting_holds(cell, separator, suffix):
    quoted = cell.replace('"', '""')
    assert read(f'id{separator}note\n1{separator}"{quoted}"\n', suffix)[0] == [{"id": "1", "note": cell}]


@pytest.mark.parametrize(
    "second",
    ["n,item\n2,rug", '\ufeff"n","item"\n2,rug', "N, Item,\n2,rug", "item,n\nrug,2", "Orders\nn,item\n2,rug"],
)
def test_a_repeated_header_is_no_record(second):
    assert read(f"Orders\nn,item\n1,lamp\n{second}\n")[0] == [
        {"n": "1", "item": "lamp"},
        {"n": "2", "item": "rug"},
    ]


@pytest.mark.parametrize(
    ("text", "has_header"),
    [
        ("2026-03-01T08:02:11Z,granted\n2026-03-02T08:30:00Z,denied\n", False),
        ("a@example.com,yes\nb@example.com,no\n", False),
        ("1,Ada,36\n2,Bo,41\n", False),
        ("tea,3.20\nrye,2.80\n", False),
        ("crop,2023,2024\nrye,410,395\n", True),
        ("land,2020-01-22,2020-01-23\nPeru,1,2\n", True),
        ("size,10,20,50\nbolt,7,3,1\n", True),
        ("age,50%,75%\nx,1,2\n", True),
        ("q1,q2\n1,2\n", True),
        ("name,city\nAda,Oslo\n", True),
        ("Ada,2001\nBo,1999\n", False),
        ("Ada,n/a,5\nBo,3,6\n", False),
        ("5 Jan 2024,rent\n6 Feb 2024,food\n", False),
        ("Ada,admin\nBo,admin\n", False),
        ("The parcel was late.,bad\nIt fits very well!,good\n", False),
        ("text,spam\nWin now,spam\n", True),
        ("# exported, by Ada\n# in March\nid,n\n1,2\n", True),
        ("# x,y\n1,2\n", True),
    ],
)
def test_a_first_row_of_data_is_not_lost_as_a_header(text, has_header):
    assert len(read(text)[0]) == (1 if has_header else 2)


def test_a_later_export_may_lack_a_column():
    assert read("n,item,note\n1,lamp,new\nn,note\n2,torn\n")[0] == [
        {"n": "1", "item": "lamp", "note": "new"},
        {"n": "2", "item": "", "note": "torn"},
    ]
    assert len(read("mail,phone,id\nmail,,7\nmail,phone,\n")[0]) == 2


def test_a_first_row_of_words_that_may_be_data_is_quoted_in_a_doubt():
    assert "Ada, Oslo" in read("Ada,Oslo\nBo,Rome\n")[1]
    assert read("name,city\nBo,Rome\n")[1] == ""


@pytest.mark.parametrize("header", ["name,note\n", ""])
def test_stray_quotes_on_neighbouring_rows_of_words_are_not_believed(header):
    text = f'{header}Ada,"Waterproof\nBo,Only twelve"\nCy,Fine\n'
    with pytest.raises(BadInput, match="quotes=True"):
        read(text)
    assert read(f'{text}Di,"late, torn"\n', header=0)[0][-3]["column_2"] == "Waterproof\nBo,Only twelve"


def test_a_web_page_and_a_table_saved_by_column_are_refused_with_a_way_out():
    with pytest.raises(BadInput, match="read_html"):
        read("<table>\n<tr><td>a, b\n<tr><td>c, d\n", ".xls")
    with pytest.raises(BadInput, match="read_json"):
        read('{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}', ".json")


@pytest.mark.parametrize("text", ["It broke, I think.\n", "Hi,there\nthanks,Al", "It cost\n1,000 or so"])
def test_prose_over_two_lines_is_one_cell_in_either_column(text):
    assert read(f'text,label\n"{text}",bug\n')[0] == [{"text": text, "label": "bug"}]
    assert read(f'id,text\n7,"{text}"\n')[0] == [{"id": "7", "text": text}]


@pytest.mark.parametrize(
    ("rest", "line"),
    [
        ("\nshop,staff\nNorth,4\n", 5),
        (",\nShops,\nshop,staff\nNorth,4\n", 6),
        ("\njam,2\n", None),
        ("\nitem,price\njam,2\n", None),
        ('"fig\njam",2\nsalt,unknown\n', None),
    ],
)
def test_a_second_table_is_named(rest, line):
    _, remarks = read(f"item,price\ntea,3\nrye,4\n{rest}")
    named = re.search(r"Another table .*? line (\d+)", remarks)
    assert (named and int(named[1])) == line


def test_the_advice_for_a_web_page_runs_in_the_sandbox(rlm):
    (rlm.folder / "t.csv").write_text("<table><tr><th>a<tr><td>1</table>")
    (advice,) = re.findall(r"pandas\.read_html\S+", rlm.run("load('t.csv', 'records')").text)
    rlm.ok("rlm_exec", code="import pandas; path = 't.csv'")
    assert rlm.value(f"{advice}[0].a.tolist()") == [1]
