import re

from tests.support.provider import Say

FILLER = "Stir it and wait a while.\n"


def titles(asked):
    return [{"quote": title.replace("’", "'")} for title in re.findall(r"(?m)^[A-Z’ ]+\.$", asked.data)]


def write_book(rlm, recipes, filler=6):
    text = "".join(
        f"{title}\n{FILLER * filler}{rlm.session} {number}\n" for number, title in enumerate(recipes)
    )
    (rlm.folder / "book.txt").write_text(text)
    rlm.ok("rlm_load", path="book.txt")


def test_each_place_is_one_finding_and_invented_quotes_are_rejected(rlm):
    write_book(rlm, ["COD’S HEAD.", "SOUP."] * 40)
    rlm.provider.script = lambda asked: {"items": [*titles(asked), {"quote": "ROAST UNICORN."}]}
    reply = rlm.ok("rlm_exec", code="found = llm_extract('Every title', context, size=1000, overlap=300)")
    assert "80 findings" in reply and "missed 0 of" in reply
    assert rlm.value("[f.start_line for f in found]") == list(range(1, 640, 8))
    assert rlm.value("[found[0], found[0].source, found.rejected[0]]") == [
        {"quote": "COD’S HEAD."}, f"{rlm.session}/book.txt", {"quote": "ROAST UNICORN."},
    ]  # fmt: skip
    receipt = rlm.ok("rlm_exec", code="rlm_complete(len(found), found[:2])")
    assert "Citations: 2 checked" in receipt and "Rejected: " in receipt and "read 100%" in receipt


def test_a_quote_that_stands_in_more_places_than_were_listed_is_asked_about(rlm):
    (rlm.folder / "book.txt").write_text("See SOUP. below\nSOUP.\nand again\nSOUP.\nlike SOUP. above\n")
    rlm.provider.script = lambda asked: {"items": titles(asked)[:1]}
    assert rlm.value("[f.start_line for f in llm_extract('Titles, once', load('book.txt'))]") == [2, 4]


def test_a_second_reading_reports_what_the_first_missed(rlm):
    write_book(rlm, [f"DISH {a}{b}." for a in "ABCD" for b in "ABCDEFGHIJ"])
    rlm.provider.script = lambda asked: {"items": titles(asked)[:: 2 if len(asked.data) > 1000 else 1]}
    reply = rlm.ok("rlm_exec", code="found = llm_extract('Lazy titles', context, size=2000)")
    assert "expect the count to be low" in reply and 0.3 < rlm.value("found.missed") < 0.6


def test_fields_are_checked_and_two_facts_may_share_a_quote(rlm):
    rlm.provider.script = lambda asked: {
        "items": [{"quote": "Ann and Bo", "name": name} for name in ("Ann", "Bo", "Bo")]
    }
    schema = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    assert rlm.value(
        f"[f['name'] for f in llm_extract('People', 'Met Ann  and\\nBo.', schema={schema})]"
    ) == ["Ann", "Bo"]


def test_a_piece_with_too_much_is_split_and_one_that_fails_is_reported(rlm):
    write_book(rlm, [f"DISH {letter}." for letter in "ABCDEFGHIJKLMNOPQRST"])
    rlm.provider.script = lambda asked: (
        Say("{", finish="length") if len(asked.data) > 1500 else {"items": titles(asked)}
    )
    assert rlm.value("len(llm_extract('Split titles', context))") == 20
    rlm.provider.script = lambda asked: Say("no", 400) if "DISH T" in asked.data else {"items": titles(asked)}
    reply = rlm.ok("rlm_exec", code="found = llm_extract('Failing titles', context, size=1000)")
    assert "THE COUNT IS INCOMPLETE" in reply and "failure" in reply.footer
    assert rlm.value("[len(found) < 20, len(found.failed)]") == [True, 1]


def test_a_quote_that_cannot_be_placed_is_reported_and_never_guessed(rlm):
    rlm.provider.script = lambda asked: {"items": [{"quote": "ERROR"}] * ("real" in asked.data)}
    reply = rlm.ok(
        "rlm_exec", code="found = llm_extract('Real errors', 'ERROR\\n' * 40 + 'ERROR real', recheck=0)"
    )
    assert "1 quote NOT COUNTED" in reply and rlm.value("[found, found.ambiguous]") == [
        [],
        [{"quote": "ERROR"}],
    ]
    rlm.provider.script = lambda asked: (
        {"items": [{"quote": "A"}]} if asked.data == "A\nA" else Say("no", 400)
    )
    assert "THE COUNT IS INCOMPLETE" in rlm.ok("rlm_exec", code="llm_extract('Twice', 'A\\nA')")
    rlm.provider.script = lambda asked: {"items": [{"quote": "A"}]}
    assert "failure" not in rlm.ok("rlm_exec", code="llm_extract('Twice', 'A\\nA')").footer
    assert rlm.value("len(llm_extract('Copies', ['A'] * 3))") == 3
