"""Whatever a cell hands to a helper, seen as JSON, as a list of items, or as the texts in it."""

import json
from collections.abc import Iterator, Mapping, Set, ValuesView
from numbers import Integral
from typing import Any

from rlm_mcp.clipping import brief
from rlm_mcp.errors import BadInput
from rlm_mcp.helpers.core.picture import Picture
from rlm_mcp.helpers.core.results import Failure
from rlm_mcp.helpers.core.texts import Chunk, Record, Text

Field = str | list[str] | tuple[str, ...] | None
"""One key of a record, a nested one such as "name.official", or a list of them."""


def to_json(value: Any) -> str:
    """One line of JSON."""
    line = _ENCODER.encode(value)
    # JSON leaves these raw, though some readers end a line at them.
    return line.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")


def plain(value: Any) -> Any:
    """A JSON stand-in for a value that has none. A Failure raises."""
    if isinstance(value, Picture):
        raise BadInput(
            f"{value.place} is a picture, not text. Only llm_query and llm_batch show one to a sub-model, as "
            "their data or as an item of it. Have llm_batch transcribe or describe it first."
        )
    if isinstance(value, Failure):
        return str(value)
    if hasattr(value, "columns") and hasattr(value, "to_dict"):
        return value.to_dict("records")
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # In a steady order, so that the cache knows it again.
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__iter__") and not isinstance(value, bytes):
        return list(value)
    return str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=plain)


def items_of(items: Any) -> list[Any]:
    """A dict stands for its values, and a table for its rows."""
    if isinstance(items, str | bytes) or not hasattr(items, "__iter__"):
        raise BadInput(
            f"Expected a list of items, not one {type(items).__name__}. Split it first, with chunk or rlm_chunk."
        )
    if isinstance(items, Mapping):
        return list(items.values())
    if hasattr(items, "columns"):
        return list(plain(items))
    return list(items)


def leaves(data: Any) -> Iterator[Text | Chunk | Record | str]:
    """The texts and records in `data`, however it is nested."""
    if isinstance(data, str) or (isinstance(data, Record) and data.origin):
        yield data
    elif isinstance(data, Mapping | list | tuple | Set | ValuesView):
        for item in data.values() if isinstance(data, Mapping) else data:
            yield from leaves(item)


def listed(items: Any) -> list[Any]:
    """As `items_of`, but a list stays the same object, so that a refusal can name its variable."""
    return items if isinstance(items, list) else items_of(items)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise BadInput(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def is_missing(value: Any) -> bool:
    """None, an empty text, or one of pandas' three ways to say so."""
    if isinstance(value, str):
        return not value.strip()
    return value is None or (not hasattr(value, "__len__") and str(value) in ("nan", "NaT", "<NA>"))


def names_in(field: Field) -> list[str]:
    if field is None:
        return []
    return list(map(str, field)) if isinstance(field, list | tuple) else [str(field)]


def text_of(record: Any, field: Field, index: int) -> str:
    """What a sub-model is shown of a record: all of it, one field, or several. It is empty if they are blank."""
    if isinstance(field, list | tuple):
        values = {name: field_of(record, name, index) for name in field}
        return "\n".join(
            f"{name}: {as_text(value)}" for name, value in values.items() if not is_missing(value)
        )
    value = record if field is None else field_of(record, field, index)
    if isinstance(value, Mapping) and all(map(is_missing, value.values())):
        return ""
    return "" if is_missing(value) else as_text(value)


def as_text(value: Any) -> str:
    """A text as it is, and anything else as JSON. Code, which JSON would escape, follows its path and other fields."""
    if isinstance(value, str):
        return value
    if isinstance(value, Record) and value.origin:
        key = "text" if hasattr(value, "text") else "diff"
        if isinstance(value.get(key), str):
            about = {"path": value.source, **value}
            lines = [
                f"{name}: {as_text(field)}"
                for name, field in about.items()
                if field and name not in (key, "signature")
            ]
            return "\n".join([*lines, "", value[key]])
    try:
        return to_json(value)
    except TypeError as error:
        raise BadInput(
            f"A record cannot be shown to a model, as JSON's {error}. Give it texts as keys."
        ) from None


def field_of(record: Any, field: str, index: int) -> Any:
    if isinstance(record, Mapping) and field in record:
        return record[field]
    for key in str(field).split("."):
        if not isinstance(record, Mapping):
            raise BadInput(f"Record {index} has no field {field!r}: that is no dict. Nothing was sent.")
        if key not in record:
            keys = brief(repr(list(record)))
            raise BadInput(f"Record {index} has no field {field!r}: the keys are {keys}. Nothing was sent.")
        record = record[key]
    return record
