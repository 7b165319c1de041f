"""Text in any common encoding, as chunks of whole lines of UTF-8."""

import codecs
import itertools
from collections.abc import Callable, Iterable, Iterator

from eout.core.errors import InputError
from eout.table.limits import require_room
from eout.table.readers.raw import Raw

Blocks = Callable[[], Iterable[bytes]]

LEAST_LINES = 2000  # In a chunk, if they fit in the next figure: each column of a chunk has a fixed cost.
_WIDE_CHUNK_BYTES = 2**26
ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (850, 932, 949, *range(1250, 1257))),
    *("gb18030", "koi8-r", "mac-roman"),
)
PROSE_ENCODINGS = (
    *ENCODINGS,
    "big5",
    "cp874",
    "cp1257",
)  # In a table's few words, Western text passes for these.
_LEAST_CONFIDENCE = 0.01  # Below this chardet has seen no words, only digits and signs such as £.


class Text:
    def __init__(self, raw: Raw, encoding: str | None = None) -> None:
        self.raw, self.title, self.decoding = raw, raw.title, Decoding(raw.blocks, raw.title, encoding)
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

    def __init__(
        self,
        raw_blocks: Blocks,
        title: str,
        encoding: str | None = None,
        among: tuple[str, ...] = ENCODINGS,
    ) -> None:
        self.raw_blocks, self.title, self.encoding = raw_blocks, title, encoding
        self.is_given, self.among = encoding is not None, among

    def is_guess(self) -> bool:
        """Unicode proves itself, and a code page does not."""
        return not self.is_given and not (self.encoding or "utf-8").lower().startswith(("utf", "ascii"))

    def blocks(self) -> Iterator[bytes]:
        decoder, index = None, 0
        try:
            for index, block in enumerate(self.raw_blocks()):
                if not self.encoding and (not block.isascii() or (not index and b"\0" in block)):
                    self.encoding = self._detect(block)
                if not self.encoding:
                    yield block
                    continue
                decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
                yield decoder.decode(block).removeprefix("" if index else "\ufeff").encode()
            if decoder:
                decoder.decode(b"", final=True)
        except UnicodeError as error:
            earlier = sum(block.count(b"\n") for block in itertools.islice(self.raw_blocks(), index))
            line = earlier + block.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"Line {line} of {self.title} is not {self.encoding} text. "
                "Name the file's encoding with --encoding, or save it as UTF-8."
            ) from error

    def _detect(self, block: bytes) -> str:
        import chardet

        found = chardet.detect(block, max_bytes=len(block), include_encodings=self.among)
        if found["encoding"] is None:
            raise InputError(
                f"{self.title} is not a table that eout can read, such as CSV, Excel, Parquet or JSON Lines. "
                "If it is text, name its encoding with --encoding."
            )
        return found["encoding"] if found["confidence"] > _LEAST_CONFIDENCE else "Windows-1252"
