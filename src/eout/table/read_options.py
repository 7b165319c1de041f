"""What a user can say about a file, where eout would otherwise work it out or refuse."""

import io
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from eout.core.errors import InputError

NONE = "none"
_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """Each field is the command's option of the same name. None leaves it to the reader.

    >>> ReadOptions(separator="tab", header="3", missing=-999).given()
    {'separator': '\\t', 'header': 3, 'missing': ('-999',)}
    """

    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    quote: str | None = None
    header: int | str | None = None
    missing: Any = ()  # One value or several. Held as a tuple of text.

    def __post_init__(self) -> None:
        tidied = {
            "sheet": None if self.sheet is None else str(self.sheet),
            "separator": _character(self.separator, "--separator", _SEPARATORS),
            "quote": _character(self.quote, "--quote", {NONE: NONE}),
            "header": _header(self.header),
            "missing": _marks(self.missing),
        }
        for name, value in tidied.items():
            object.__setattr__(self, name, value)
        if self.separator == (self.quote or '"'):
            raise InputError("--separator and --quote must differ.")
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"--encoding must be a name such as utf-8, cp1251 or shift_jis, got {self.encoding!r}."
            ) from None

    def given(self) -> dict[str, Any]:
        """Return the options that were given, as keywords that can be stored as JSON."""
        return {name: value for name, value in asdict(self).items() if value not in (None, ())}

    def updated(self, other: "ReadOptions") -> "ReadOptions":
        """Return these options with the other's in their place. Marks of a missing value add up."""
        return replace(replace(self, **other.given()), missing=(*self.missing, *other.missing))

    def refuse_others(self, usable: Iterable[str], title: str, kind: str) -> None:
        """An option that a format has no use for is a mistake, and is not passed over."""
        for name in sorted(self.given().keys() - {*usable, "missing"}):
            raise InputError(f"--{name} does not apply to {title}, which is {kind}.")


@dataclass(frozen=True)
class WithOptions:
    """A source together with how to read it. It can be given wherever a table can."""

    source: Any
    options: ReadOptions


def _character(value: Any, option: str, words: dict[str, str]) -> str | None:
    if value is None or (isinstance(value, str) and len(value) == 1 and value not in "\r\n\0"):
        return value
    if str(value).lower() not in words:
        names = ", ".join(word for word in words if word.isalpha())
        raise InputError(f"{option} must be one character, or {names}; got {value!r}.")
    return words[str(value).lower()]


def _header(value: Any) -> int | str | None:
    if value is None:
        return None
    if (text := str(value).strip().lower()) == NONE:
        return NONE
    if not (text.isdecimal() and len(text) < 10 and int(text)):
        raise InputError(f"--header must be the header's line, counted from 1, or none; got {value!r}.")
    return int(text)


def _marks(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    several = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return tuple(dict.fromkeys(str(value).strip() for value in several))
