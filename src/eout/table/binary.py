"""Bytes as text, in a way that keeps different keys apart and can be undone."""

import re

_HEX = re.compile("0x(?:[0-9a-f]{2})+")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")


def binary_text(data: bytes) -> str:
    """Return the text that bytes spell, as in files whose writer did not mark text, or else their hex digits."""
    text = data.decode(errors="replace")
    return "0x" + data.hex() if _CONTROL.search(text) or _HEX.fullmatch(text) or text.isspace() else text


def text_bytes(text: str) -> bytes:
    return bytes.fromhex(text[2:]) if _HEX.fullmatch(text) else text.encode()
