"""Text in any common encoding, as chunks of whole lines of UTF-8."""

import codecs
import itertools
import re
from collections.abc import Callable, Iterable, Iterator

from eout.core.errors import InputError
from eout.table.limits import require_room
from eout.table.readers.raw import Raw

Blocks = Callable[[], Iterable[bytes]]

LEAST_LINES = 2000  # In a chunk, if they fit in the next figure: each column of a chunk has a fixed cost.
_WIDE_CHUNK_BYTES = 2**26
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5"),
)
# A lone sign such as £ says nothing of the language, so the commonest code page wins a near tie.
_HEAD_START: dict[str | None, float] = {"Windows-1252": 0.008}
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class Text:
    def __init__(self, raw: Raw) -> None:
        self.raw, self.title, self.decoding = raw, raw.title, Decoding(raw.blocks, raw.title)
        chunks = _whole_lines(self.decoding.blocks(), self.title)
        self.start = next(chunks)
        self.is_short = next(chunks, None) is None  # Then `start` is all of it.

    def chunks(self) -> Iterator[bytes]:
        return iter([self.start]) if self.is_short else _whole_lines(self.decoding.blocks(), self.title)

    def size(self) -> int:
        return len(self.start) if self.is_short else self.raw.size()

    def expected_lines(self) -> int:
        return self.size() * (count_lines(self.start) + 1) // max(1, len(self.start))


def count_lines(data: bytes) -> int:
    return data.count(b"\n") or data.count(b"\r")


def _whole_lines(blocks: Iterable[bytes], title: str) -> Iterator[bytes]:
    """Cut at line ends. The last block joins the one before, so that a footer has rows above it."""
    held: list[bytes | memoryview] = []
    n_held, line_bytes, blocks = 0, 0.0, iter(blocks)
    block, following = next(blocks, b""), next(blocks, None)
    for after_that in blocks:
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        line_bytes = line_bytes or len(block) / max(1, count_lines(block))
        if end and n_held + end >= min(LEAST_LINES * line_bytes, _WIDE_CHUNK_BYTES):
            yield b"".join([*held, memoryview(block)[:end]])
            held, n_held = [block[end:]], len(block) - end
        else:
            held, n_held = [*held, block], n_held + len(block)
            require_room(10 * n_held, f"a line of {title}", "Write each row on a line of its own.")
        block, following = following or b"", after_that
    yield b"".join([*held, block, following or b""])


class Decoding:
    """Turns blocks into UTF-8 without a mark. ASCII is alike in every code page, so it settles nothing."""

    def __init__(self, raw_blocks: Blocks, title: str) -> None:
        self.raw_blocks, self.title, self.encoding = raw_blocks, title, ""

    def blocks(self) -> Iterator[bytes]:
        decoder, index = None, 0
        try:
            for index, block in enumerate(self.raw_blocks()):
                if not self.encoding and (not block.isascii() or not index):
                    self.encoding = self._guess(block, is_first=not index)
                if not self.encoding:
                    yield block
                    continue
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                if self.encoding == "utf-8" and block.isascii() and not decoder.getstate()[0]:
                    yield block
                else:
                    yield decoder.decode(block).removeprefix("" if index else "\ufeff").encode()
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            earlier = sum(block.count(b"\n") for block in itertools.islice(self.raw_blocks(), index))
            line = earlier + block.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"Line {line} of {self.title} is not {self.encoding} text like the rest. Save the file as UTF-8."
            ) from error

    def _guess(self, block: bytes, is_first: bool) -> str:
        """Return the encoding, or "" while the text is ASCII."""
        plain = block.isascii()
        if not (is_first and _CONTROL.search(block, 0, 4096)) and (plain or _is_utf8(block)):
            return "" if plain else "utf-8"
        import chardet

        sample = block[:4096]
        if not plain and not (is_first and block.count(b"\0", 0, 1000) > 2):
            sample = b"\n".join(itertools.islice(_telling_words(self.raw_blocks()), 500)) + b"\n"
        guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
        best = max(guesses, key=lambda guess: guess["confidence"] + _HEAD_START.get(guess["encoding"], 0))
        if (encoding := best["encoding"]) is None:
            raise InputError(
                f"{self.title} is not a table that eout can read: CSV, Excel, Parquet or JSON Lines."
            )
        return "" if plain and not encoding.lower().startswith(("utf-16", "utf-32")) else encoding


def _is_utf8(block: bytes) -> bool:
    """The block may end within a character, so one whole character must vouch for it."""
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(block).isascii()
    except UnicodeDecodeError:
        return False


def _telling_words(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes that show a file's encoding. A few accents are lost among pages of digits."""
    for chunk in itertools.filterfalse(bytes.isascii, _whole_lines(blocks, "the file")):
        end = 0
        for match in re.finditer(rb"[\x80-\xff][^\n\r,;\t]*", chunk):
            yield chunk[max(end, match.start() - 12) : match.end()]
            end = match.end()
