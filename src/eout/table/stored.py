"""Turning a column's or a target's description into JSON, and back from a file that may be damaged."""

import dataclasses
import typing
from functools import cache
from typing import Any, TypeVar

from eout.core.stored import require

T = TypeVar("T")
_field_types = cache(typing.get_type_hints)


def to_plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: to_plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return list(value) if isinstance(value, tuple) else value


def from_plain(cls: type[T], stored: Any) -> T:
    """Build a dataclass from JSON that has only its fields, each of exactly its type."""
    types = _field_types(cls)  # type: ignore[arg-type]
    needed = {field.name for field in dataclasses.fields(cls) if field.default is dataclasses.MISSING}  # type: ignore[arg-type]
    require(
        isinstance(stored, dict) and needed <= stored.keys() <= types.keys(),
        "a column's description is incomplete",
    )
    fields = {}
    for name, value in stored.items():
        wanted, fault = types[name], f"a column's {name} has the wrong type"
        if dataclasses.is_dataclass(wanted):
            value = from_plain(wanted, value)  # type: ignore[arg-type]
        elif typing.get_origin(wanted) is tuple:
            item = typing.get_args(wanted)[0]
            allowed = set(typing.get_args(item) or [item])
            require(type(value) is list and set(map(type, value)) <= allowed, fault)
            value = tuple(value)
        else:
            require(type(value) is wanted, fault)
        fields[name] = value
    return cls(**fields)
