"""Column names: tidying them, and matching them as people retype them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from eout.core.errors import InputError
from eout.table.cells import shown

_INVISIBLE = dict.fromkeys(map(ord, "\x00\u200b\u200e\u200f\u2060\ufeff\u00ad"))
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER = re.compile(r"-?\d*[.,]?\d+")
_PUNCTUATION = re.compile(r"[\s_\-.,:;*'\"`()\[\]/?!]+")


def tidy(text: str) -> str:
    """Return text in one Unicode form, with single spaces between words and nothing invisible."""
    if not text.isascii() or "\x00" in text:
        text = unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text.translate(_INVISIBLE)))
    return " ".join(text.split())


def folded(text: str) -> str:
    """Return what is left of a name when letter case, spacing and Unicode form are set aside."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def bare(text: str) -> str:
    """Return a folded name without its spaces and punctuation. A number keeps its sign and its point."""
    text = folded(text)
    return text if _NUMBER.fullmatch(text) else _PUNCTUATION.sub("", text) or text


def words_of(name: str) -> list[str]:
    """Split a name such as "customerID" or "unit_price" into lower-case words."""
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def positions(n_columns: int, first: int = 1) -> list[str]:
    return [str(position) for position in range(first, first + n_columns)]


def header_names(header: Iterable[object], title: str) -> list[str]:
    """Return a name for each column. Two columns of one name are refused."""
    names = [
        ("" if cell is None else tidy(str(cell))) or f"column {position}"
        for position, cell in enumerate(header, 1)
    ]
    if len(set(names)) < len(names):
        name = next(name for name, count in Counter(names).items() if count > 1)
        first, second = [position for position, other in enumerate(names, 1) if other == name][:2]
        raise InputError(
            f"Columns {first} and {second} of {title} are both called {shown(name)}. Rename or remove one. "
            "If that row of a file is not its header, use --header."
        )
    return names


def match_names(wanted: Sequence[str], names: Collection[str], known: Sequence[str] = ()) -> dict[str, str]:
    """Return the name in `names` that each wanted name stands for, where exactly one does.

    `known` are further names with a meaning of their own, whose columns a loose match must not take.
    """
    found = {name: name for name in wanted if name in names}
    if len(found) == len(wanted):
        return found
    found.update((name, name) for name in known if name in names)
    for simplify in (folded, bare):
        taken = set(found.values())
        offers = _unique_by(simplify, (name for name in names if name not in taken))
        requests = _unique_by(simplify, {name for name in (*wanted, *known) if name not in found})
        found.update((name, offers[key]) for key, name in requests.items() if key in offers)
    return {name: found[name] for name in wanted if name in found}


def _unique_by(simplify: Callable[[str], str], names: Iterable[str]) -> dict[str, str]:
    pairs = [(simplify(name), name) for name in names]
    counts = Counter(key for key, _ in pairs)
    return {key: name for key, name in pairs if counts[key] == 1}


def nearest_name(name: str, names: Iterable[str]) -> str | None:
    import difflib

    typed = bare(name)[:200]
    by_key = {bare(other)[:200]: other for other in names}
    close = difflib.get_close_matches(typed, by_key, n=1) or [key for key in by_key if typed and typed in key]
    return by_key[close[0]] if close else None
