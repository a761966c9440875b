"""A user's own rules, from a TOML file. docs/rules.md describes it."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import msgspec

from kernelgauge.base.errors import InputError, refuse_newer
from kernelgauge.base.files import read_text, unfenced
from kernelgauge.mutate.catalogue import describe_rules
from kernelgauge.mutate.pattern import Pattern, PatternError
from kernelgauge.mutate.rule import STATEMENT, Code, Family, UserRule, Values

FORMAT_VERSION = 1
MAX_FILE_BYTES = 2**20
MAX_RULES = 1000
MAX_PATTERN_CHARACTERS = 300

_CHOICES = {"family": get_args(Family), "on": get_args(Values), "code": get_args(Code)}


def load_rules(path: Path) -> list[UserRule]:
    owners = {each["id"]: "one of kernelgauge's rules" for each in describe_rules()}
    rules = []
    for number, table in enumerate(_tables(path), 1):
        try:
            rule = _checked(table)
            if rule.id in owners:
                raise InputError(f"its id is taken by {owners[rule.id]}. Choose another.")
        except InputError as error:
            name = f" ({table['id']!r:.60})" if "id" in table else ""
            raise InputError(f"In {path}, rule {number}{name}: {error}") from None
        owners[rule.id] = f"rule {number}"
        rules.append(rule)
    return rules


def _tables(path: Path) -> list[dict[str, Any]]:
    try:
        document = msgspec.toml.decode(unfenced(read_text(path, "rules file", MAX_FILE_BYTES)))
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"The rules file {path} is not TOML: {error}. docs/rules.md has an example.") from None
    if "format" not in document:  # the key's first name
        document["format"] = document.pop("version", None)
    if type(version := document["format"]) is not int or version < 1:
        raise InputError(f"The rules file {path} has no format. Make `format = {FORMAT_VERSION}` its first line.")
    refuse_newer(f"The rules file {path}", version, FORMAT_VERSION)
    if unknown := _unknown_key(document, ["format", "rule"]):
        raise InputError(f"In {path}: {unknown}")
    tables = document.get("rule")
    if not tables or not isinstance(tables, list) or not all(isinstance(each, dict) for each in tables):
        raise InputError(f"The rules file {path} lists no rules. Start each with a line `[[rule]]`.")
    if len(tables) > MAX_RULES:
        raise InputError(f"The rules file {path} has {len(tables)} rules, and the limit is {MAX_RULES}. Split it.")
    return tables


def _unknown_key(table: dict[str, Any], known: Iterable[str]) -> str | None:
    for key in table:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            return f"{key!r:.60} is not a key. " + (
                f"Did you mean `{close[0]}`?" if close else f"Use {', '.join(known)}."
            )
    return None


def _checked(table: dict[str, Any]) -> UserRule:
    if unknown := _unknown_key(table, UserRule.__struct_fields__):
        raise InputError(unknown)
    for key in msgspec.structs.fields(UserRule):
        value = table.get(key.name, key.default)
        if value is msgspec.NODEFAULT:
            raise InputError(f'`{key.name}` is missing. Add a line `{key.name} = "..."`.')
        if not isinstance(value, str):
            raise InputError(f"`{key.name}` is {value!r:.60}, which is not text. Write it in quotes.")
        if value not in _CHOICES.get(key.name, [value]):
            raise InputError(f"`{key.name}` is {value!r:.60}. Use one of {', '.join(_CHOICES[key.name])}.")
    rule = UserRule(**table)
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,59}", rule.id):
        raise InputError("write its id in at most 60 small letters, digits and hyphens, such as `drop-relu`.")
    match, replace = _pattern("match", rule.match), _pattern("replace", rule.replace)
    if match.matches_anything:
        raise InputError("`match` is a placeholder alone, which fits everything. Put it in a call or an operation.")
    if unbound := sorted(replace.placeholders - match.placeholders):
        raise InputError(f"`replace` uses ${unbound[0]}, and `match` doesn't. Use the same placeholders in both.")
    if match.is_statement != replace.is_statement:
        raise InputError("one of `match` and `replace` is a statement. End both in a semicolon, or neither.")
    if match.is_statement and match.node_type not in STATEMENT and rule.on != "any":
        raise InputError("`on` tests an expression's value, and this statement has none. Leave `on` out.")
    return rule


def _pattern(key: str, text: str) -> Pattern:
    if len(text) > MAX_PATTERN_CHARACTERS:
        raise InputError(f"`{key}` is over the limit of {MAX_PATTERN_CHARACTERS} characters. Match a smaller part.")
    try:
        return Pattern(text)
    except PatternError as error:
        raise InputError(f"`{key}` {error}: {text!r}. Write it as in `fmaxf($a, $b)`.") from None
