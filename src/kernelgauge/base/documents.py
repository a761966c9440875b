"""Read the files that users write or keep, so that each mistake is named with its place and its fix."""

import difflib
import re
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from kernelgauge.base.errors import InputError, refuse_newer
from kernelgauge.base.files import unfenced

T = TypeVar("T")

_WORDS = {"`float`": "a number", "`int`": "a whole number", "`str`": "text in quotes", "`bool`": "true or false"}
_WORDS |= {"`array`": "a list", "`object`": "a table", "`null`": "null"}


def parse(
    text: str, decode: Callable[[str], Any], kind: type[T], what: str, version: int, page: str = "scoring.md"
) -> T:
    """`what` starts each message, as in "The protocol x.toml". The document's `format` may not be past `version`."""
    document = _decoded(text, decode, what)
    found = document.get("format") if isinstance(document, dict) else None
    if type(found) is not int or found < 1:
        raise InputError(f"{what} has no format number. Set `format` to {version} at its top, with no quotes.")
    refuse_newer(what, found, version)
    try:
        _refuse_unknown(document, inspect.type_info(kind), "")
        return msgspec.convert(document, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{what} is wrong{_reworded(str(error))} docs/{page} describes the format.") from None


def parse_foreign(text: str, decode: Callable[[str], Any], kind: type[T], what: str) -> T:
    """In another project's format, whose further keys are no concern of ours."""
    return convert_foreign(_decoded(text, decode, what), kind, what)


def convert_foreign(document: Any, kind: type[T], what: str) -> T:
    try:
        _refuse_entries(document, inspect.type_info(kind), "")
        return msgspec.convert(document, kind, strict=False)  # YAML takes 1e-4 for text
    except msgspec.ValidationError as error:
        raise InputError(f"{what} is wrong{_reworded(str(error))} docs/benchmarks.md describes the format.") from None


def _decoded(text: str, decode: Callable[[str], Any], what: str) -> Any:
    text = unfenced(text)
    try:
        return decode(text)
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        complaint = " ".join(str(error).split())[:300]
        complaint = re.sub(r"byte (\d+)", lambda at: _line_at(text, int(at[1])), complaint)
        raise InputError(f"{what} can't be read. {complaint}. Mend its syntax.") from None


def _refuse_entries(document: Any, info: inspect.Type, place: str) -> None:
    for field in info.fields if isinstance(info, inspect.StructType) and isinstance(document, dict) else ():
        table, inner = document.get(field.encode_name), f"{place}.{field.encode_name}"
        if isinstance(field.type, inspect.DictType) and isinstance(field.type.value_type, inspect.StructType):
            for key, each in table.items() if isinstance(table, dict) else ():
                _refuse_entry(each, field.type.value_type.cls, f"{inner}.{key}")
        _refuse_entries(table, field.type, inner)


def _line_at(text: str, byte: int) -> str:
    return f"line {len(text.encode()[: byte + 1].splitlines())}"


def _refuse_unknown(value: Any, info: inspect.Type, place: str) -> None:
    """msgspec would refuse most of these, but without saying what it accepts."""
    if isinstance(info, inspect.UnionType):
        for each in info.types:
            _refuse_unknown(value, each, place)
    elif isinstance(info, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in info.fields}
        for key, inner in value.items():
            if key not in fields:
                raise _unknown(f"There is no key {key!r}", key, list(fields), place)
            _refuse_unknown(inner, fields[key], f"{place}.{key}")
    elif isinstance(info, (inspect.ListType, inspect.VarTupleType)) and isinstance(value, list):
        for index, inner in enumerate(value):
            _refuse_unknown(inner, info.item_type, f"{place}[{index}]")
    elif isinstance(info, inspect.DictType) and isinstance(value, dict):
        for key, inner in value.items():
            _refuse_unknown(key, info.key_type, place)
            _refuse_unknown(inner, info.value_type, f"{place}.{key}")
            if isinstance(info.value_type, inspect.StructType):
                _refuse_entry(inner, info.value_type.cls, f"{place}.{key}")
    elif isinstance(info, inspect.LiteralType) and value is not None and value not in info.values:
        raise _unknown(f"It can't be {value!r:.60}", str(value), typing.cast(list[str], list(info.values)), place)


def _refuse_entry(value: Any, kind: type, place: str) -> None:
    """Here, since msgspec's own path leaves out a table's keys."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        complaint, _, inner = str(error).partition(" - at `$")
        raise msgspec.ValidationError(f"{complaint} - at `${place}{inner}") from None


def _unknown(complaint: str, given: str, known: list[str], place: str) -> msgspec.ValidationError:
    near = difflib.get_close_matches(given.lower(), known, 1)
    fix = f"Perhaps you meant {near[0]!r}" if near else f"Choose from: {', '.join(known)}"
    return msgspec.ValidationError(f"{complaint}. {fix} - at `${place}`")


def _reworded(message: str) -> str:
    complaint, _, path = message.partition(" - at `$")
    complaint = complaint.replace("Object missing required field", "Add the key").replace(" | null`", "`")
    for name, words in _WORDS.items():
        complaint = complaint.replace(name, words)
    # People count from 1.
    place = re.sub(r"\[(\d+)\]", lambda index: f" (number {int(index[1]) + 1})", path.strip(".`")).replace(").", "), ")
    return f"{f' at {place}' if place else ''}. {complaint}."
