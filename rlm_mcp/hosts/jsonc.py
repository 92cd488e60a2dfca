"""Read JSON that has comments and trailing commas, and change one member while every other byte stays."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*.*?\*/)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[{{\[]\s*,|(,)(?=\s*[}}\]])")
_GAP = re.compile(r"[\s:,]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _Member:
    start: int
    value_start: int
    end: int


def loads(text: str) -> Any:
    plain = _plain(text)
    return json.loads(plain) if plain.strip() else {}


def put(text: str, keys: Sequence[str], members: dict[str, Any]) -> str:
    """Give the object at `keys` these members. Those it has besides stay."""
    for name, value in members.items():
        text = _set(text, [*keys, name], value)
    return text


def _set(text: str, keys: Sequence[str], value: Any) -> str:
    """Set the member at `keys`, adding the objects that lead to it."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _plain(text).strip():
        text += ("" if not text or text.endswith("\n") else newline) + "{}" + newline
    plain = _plain(text)
    indented = re.search(r'^([ \t]+)"', plain, re.MULTILINE)
    step = indented[1] if indented else "  "

    def written(value: Any, depth: int) -> str:
        return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", newline + step * depth)

    opening = plain.index("{")
    for depth, key in enumerate(keys, 1):
        members, last_end, closing = _object_at(plain, opening)
        if key not in members:
            for inner in reversed(keys[depth:]):
                value = {inner: value}
            added = f"{newline}{step * depth}{json.dumps(key)}: {written(value, depth)}"
            # After any comment that follows the last member, so that it stays with that member.
            at = len(text[:closing].rstrip())
            if "\n" not in text[at:closing]:
                added += "" if members else newline + step * (depth - 1)
            if "," in _blanked(_COMMENT, text)[last_end:closing]:
                return f"{text[:at]}{added},{text[at:]}"
            return f"{text[:last_end]}{',' if members else ''}{text[last_end:at]}{added}{text[at:]}"
        opening = members[key].value_start
    return text[:opening] + written(value, len(keys)) + text[members[keys[-1]].end :]


def remove(text: str, keys: Sequence[str]) -> str:
    """Take out the member at `keys`, and each object that it leaves empty, even of comments."""
    plain, uncommented = _plain(text), _blanked(_COMMENT, text)
    value_start = plain.index("{")
    for key in keys:
        opening = value_start
        members, _, closing = _object_at(plain, opening)
        value_start = members[key].value_start
    member = members[keys[-1]]
    start = len(text[: member.start].rstrip())
    if not re.match(r"[ \t,]*\r?\n", text[member.end :]) and _ends_in_line_comment(text[:start]):
        start = member.start
    before, after = text[:start], text[member.end :]
    if own_comma := re.match(r"\s*,", uncommented[member.end :]):
        after = after[: own_comma.end() - 1] + after[own_comma.end() :]
    elif (earlier := uncommented[:start].rstrip()).endswith(","):
        before = before[: len(earlier) - 1] + before[len(earlier) :]
    rest = before + after
    closing -= len(text) - len(rest)
    if rest[opening + 1 : closing].strip():
        return rest
    return remove(rest, keys[:-1]) if len(keys) > 1 else rest[: opening + 1] + rest[closing:]


def _ends_in_line_comment(text: str) -> bool:
    return any(found.end() == len(text) and found[0].startswith("//") for found in _COMMENT.finditer(text))


def _plain(text: str) -> str:
    """Strict JSON of the same length, so that an offset in it is an offset in `text`."""
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: re.sub(r"[^\r\n]", " ", found[0]) if found[1] else found[0], text)


def _object_at(plain: str, opening: int) -> tuple[dict[str, _Member], int, int]:
    """An object's members (of two with one name the last counts), where they end, and its closing brace."""
    members, end = {}, opening + 1
    while plain[start := _past_gap(plain, end)] != "}":
        name, name_end = _DECODER.raw_decode(plain, start)
        value_start = _past_gap(plain, name_end)
        _, end = _DECODER.raw_decode(plain, value_start)
        members[name] = _Member(start, value_start, end)
    return members, end, start


def _past_gap(plain: str, at: int) -> int:
    gap = _GAP.match(plain, at)
    return gap.end() if gap else at
