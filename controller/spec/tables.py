"""Turns nested dicts into typed tables, with errors that name the key and the nearest valid one."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, inspect

from limen.controller.errors import InputError, SpecError

MAX_DEPTH = 12
MAX_MAGNITUDE = 1e100  # far above any measurement, and its square still fits a float

Positive = Annotated[float, Meta(gt=0)]
Duration = Annotated[float, Meta(ge=0, le=1e9)]
Count = Annotated[int, Meta(ge=1)]
Seed = Annotated[int, Meta(ge=0, le=2**53)]
Name = Annotated[str, Meta(min_length=1, max_length=100)]

# The same curves go by other names, and the nearest spelling would be another curve.
_SYNONYMS = {
    "probit": "normal",
    "gaussian": "normal",
    "weibull": "gumbel-min",
    "cloglog": "gumbel-min",
    "loglog": "gumbel-max",
}

T = TypeVar("T")


class Table(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a spec. A `ValueError` from `__post_init__` becomes an error that names the table."""


def is_overload(value: float) -> bool:
    """Whether it is what SCPI sends for an infinite reading (±9.9E37) or for none (9.91E37), even as a float32."""
    return 9.89e37 < abs(value) < 9.92e37


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows "unknown ...": the nearest valid word, and the others."""
    valid = sorted(choices)
    if not valid:
        return "None is allowed here."
    nearest = max(valid, key=lambda choice: difflib.SequenceMatcher(None, word[:100].lower(), choice).ratio())
    if _SYNONYMS.get(word.lower()) in valid:
        nearest = _SYNONYMS[word.lower()]
    return f"Did you mean '{nearest}'? Valid: {', '.join(valid)}."


def convert(raw: object, kind: type[T], path: str = "", error: type[InputError] = SpecError) -> T:
    """`raw` as a `kind`. `path` is where it sits in the spec, such as "rule"."""
    try:
        plain = _plain(raw, path, 0)
        try:
            return msgspec.convert(plain, kind)
        except msgspec.ValidationError as invalid:
            _check_names(plain, inspect.type_info(kind), path)
            cause, _, where = str(invalid).partition(" - at ")
            where = (path + re.sub(r"[`$]", "", where)).strip(".")
            raise ValueError(f"{where}: {cause}" if where else cause) from None
    except ValueError as invalid:
        raise error(str(invalid)) from None


def _plain(value: Any, path: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"{path}: nested more than {MAX_DEPTH} deep. Flatten it.")
    if type(value) is list and all(type(item) in (float, int) and abs(item) <= MAX_MAGNITUDE for item in value):
        return value  # the bulk of a large spec
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item, _join(path, key), depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    if isinstance(value, float | int) and not abs(value) <= MAX_MAGNITUDE:
        raise ValueError(f"{path}: must be a finite number within ±{MAX_MAGNITUDE:g}.")
    return value


def _join(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _check_names(value: object, kind: inspect.Type, path: str) -> None:
    """Finds a misspelt key or word, for which msgspec's message would offer no remedy."""
    if isinstance(kind, inspect.UnionType):
        for member in _members(value, kind, path):
            _check_names(value, member, path)
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, item in value.items():
            if key in fields:
                _check_names(item, fields[key], _join(path, key))
            elif key != kind.tag_field:
                raise ValueError(f"Unknown key '{_join(path, key)}'. {suggest(str(key), fields)}")
    elif isinstance(kind, inspect.CollectionType) and isinstance(value, list):
        for index, item in enumerate(value):
            _check_names(item, kind.item_type, f"{path}[{index}]")
    elif isinstance(kind, inspect.LiteralType) and isinstance(value, str) and value not in kind.values:
        raise ValueError(f"{path}: unknown value '{value}'. {suggest(value, map(str, kind.values))}")


def _members(value: object, union: inspect.UnionType, path: str) -> Iterable[inspect.Type]:
    tagged = {str(kind.tag): kind for kind in union.types if isinstance(kind, inspect.StructType) and kind.tag}
    if not tagged or not isinstance(value, dict):
        return union.types
    field = next(iter(tagged.values())).tag_field
    tag = str(value.get(field))
    if tag not in tagged:
        raise ValueError(f"{_join(path, field)}: unknown value '{tag}'. {suggest(tag, tagged)}")
    return [tagged[tag]]
