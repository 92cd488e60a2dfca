"""llm_table: each cell has its quotes, or says why it has no answer."""

import pytest

from tests.analysis.models import clerk, schema_of
from tests.evidence.receipts import complete
from tests.support.provider import Say

COLUMNS = {
    "law": "Which law governs?",
    "months": {"question": "How long is the term?", "type": "integer"},
    "parties": {"question": "Who signs?", "type": "array", "items": {"type": "string"}},
}
FILLER = "The parties agree to agree.\n" * 5000


def tabulate(rlm, documents=None, options=""):
    for name, text in (documents or {}).items():
        (rlm.folder / name).write_text(text and f"{rlm.session}\n{text}")
    rlm.provider.requests.clear()
    return rlm.ok(
        "rlm_exec", code=f"documents = load('*.txt'); table = llm_table(documents, columns{options})"
    )


@pytest.fixture(autouse=True)
def _with_columns(rlm):
    rlm.provider.script = clerk
    rlm.run(f"columns = {COLUMNS}")


def test_a_cell_has_a_typed_value_and_its_quote_or_is_absent(rlm):
    tabulate(rlm, {"a.txt": "The law is Ohio\nThe months is 12\n", "b.txt": "Nothing.\n"})
    assert rlm.value("table") == [{"law": "Ohio", "months": 12, "parties": None}, dict.fromkeys(COLUMNS)]
    assert rlm.value("[(cell := table.cell(0, 'months')).state, cell.quotes, cell.quotes[0].start_line]") == [
        "found",
        ["The months is 12"],
        3,
    ]
    assert rlm.value("[table.cell(1, 'law').state, len(to_frame(table))]") == ["absent", 2]
    assert len(rlm.provider.requests) == 2
    receipt = complete(rlm, code="rlm_complete(table)")
    assert (receipt["fraction"], receipt["doubts"], len(receipt["citations"])) == (1, [], 2)
    edited = complete(rlm, code="table[0]['law'] = 'Texas'; rlm_complete(table)")
    assert [citation["quote"] for citation in edited["citations"]] == ["The months is 12"]


def test_a_long_document_is_read_whole_with_conflicts_kept_and_lists_united(rlm):
    tabulate(
        rlm,
        {
            "a.txt": f"The law is Ohio\nThe months is 12\nThe parties is Ann\n{FILLER}The law is OHIO\nThe months is 24\nThe parties is Bo\n"
        },
    )
    assert rlm.value("[table[0]['law'], table[0]['parties'], table.doubtful]") == [
        "Ohio",
        ["Ann", "Bo"],
        [[0, "months"]],
    ]
    assert rlm.value("[(cell := table.cell(0, 'months')).state, cell.values]") == [
        "conflict",
        [[12, ["The months is 12"]], [24, ["The months is 24"]]],
    ]
    assert rlm.error("table[0]['months'] == 12") == "ModelError"
    reply = rlm.ok("rlm_complete", variable="table")
    assert "DOUBTFUL" in reply and "a.txt" in reply.text.partition("Receipt")[0]
    assert "1 cell" in complete(rlm)["doubts"][0]


@pytest.mark.parametrize(
    ("quotes", "mends", "state"),
    [
        (["The law is Iowa"], True, "found"),
        (["The law is Iowa"], False, "unsupported"),
        ([], False, "unsupported"),
    ],
)
def test_a_value_whose_quote_is_not_there_is_asked_about_once(rlm, quotes, mends, state):
    def script(asked):
        is_retry = len(schema_of(asked)["properties"]) == 1
        return clerk(asked) | ({} if is_retry and mends else {"law": {"quotes": quotes, "value": "Iowa"}})

    rlm.provider.script = script
    tabulate(rlm, {"a.txt": "The law is Ohio\n"})
    assert rlm.value("table.cell(0, 'law').state") == state and len(rlm.provider.requests) == 2
    assert rlm.error("bool(table[0]['law'])") == (None if mends else "ModelError")
    assert rlm.value("table[0]['law'] is None") is False
    tabulate(rlm)
    assert rlm.value("table.cell(0, 'law').state") == state and not rlm.provider.requests


def test_a_failure_and_a_document_without_text_are_never_absent(rlm):
    rlm.provider.script = lambda asked: Say("No.", 400) if "cursed" in asked.last else clerk(asked)
    reply = tabulate(rlm, {"a.txt": "cursed\n", "b.txt": "", "c.txt": "The months is twelve\n"})
    states = rlm.value("[[table.cell(row, name).state for name in columns] for row in range(3)]")
    assert states == [["failed"] * 3, ["failed"] * 3, ["absent", "failed", "absent"]]
    assert "3 failures" in reply.footer and rlm.value("table.ok()") == []


def test_a_new_column_or_an_edited_document_costs_only_itself(rlm):
    tabulate(rlm, {"a.txt": "The law is Ohio\n", "b.txt": "The fee is low\n"})
    rlm.run("columns['fee'] = 'What is the fee?'")
    assert rlm.value("llm_table(documents, columns, plan=True).calls") == 2
    tabulate(rlm)
    assert [list(schema_of(asked)["properties"]) for asked in rlm.provider.requests] == [["fee"]] * 2
    tabulate(rlm, {"a.txt": "The law is Utah\n"})
    assert len(rlm.provider.requests) == 1 and rlm.value("[table[0]['law'], table[1]['fee']]") == [
        "Utah",
        "low",
    ]


def test_a_hundred_columns_and_a_reply_that_is_cut_off(rlm):
    rlm.run("columns = {f'item{n}': f'What is item {n}?' for n in range(100)}")
    text = "".join(f"The item{n} is v{n}\n" for n in range(100))
    tabulate(rlm, {"a.txt": text})
    assert (
        rlm.value("table[0]") == {f"item{n}": f"v{n}" for n in range(100)} and len(rlm.provider.requests) <= 2
    )
    rlm.provider.script = lambda asked: (
        Say("{", finish="length") if len(schema_of(asked)["properties"]) > 30 else clerk(asked)
    )
    tabulate(rlm, {"a.txt": text + "More.\n"})
    assert rlm.value("table[0]['item99']") == "v99"


def test_records_fixes_and_audit(rlm):
    (rlm.folder / "t.csv").write_text(
        f"id,body\n1,The law is Ohio {rlm.session}\n2,The law is Utah {rlm.session}\n"
    )
    rlm.run("rows = load('t.csv', 'records')")
    reply = rlm.ok(
        "rlm_exec",
        code="table = llm_table(rows, columns, field='body', fixes=[(rows[1], {'law': 'Iowa', 'months': None})])",
    )
    assert "1 of 2 right" in reply
    assert rlm.value(
        "[(cell.value, cell.labelled_by, cell.quotes) for cell in (table.cell(0, 'law'), table.cell(1, 'law'))]"
    ) == [
        ["Ohio", "model", ["The law is Ohio"]],
        ["Iowa", "fix", []],
    ]
    assert rlm.value("{name: estimate.count for name, estimate in audit(table).items()}") == {
        "law": 1,
        "months": 2,
        "parties": 2,
    }
    assert rlm.value("audit(table, field='law', judge=lambda row: 'Ohio')['Ohio'].count") == 2


@pytest.mark.parametrize(
    "call",
    [
        "llm_table(['a'], {})",
        "llm_table({'a': 'b'}, ['text'])",
        "llm_table(['a'], {'x': {'type': 'string'}})",
    ],
)
def test_bad_columns_are_refused(rlm, call):
    assert rlm.error(call) == "BadInput"
