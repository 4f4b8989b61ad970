"""Parses numeric text: ``$5``, ``12%``, ``1,234.5``, ``1.234,5``, ``(7)`` and ``TRUE``."""

import re
import unicodedata

import numpy as np

BOOLEANS = {"true": 1, "false": 0}
OTHER_MARK = {".": ",", ",": "."}
MAX_DECORATED_LENGTH = 100  # characters; bounds the backtracking of the patterns below

_PLAIN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_GROUPED = {
    ".": re.compile(
        r"[-+]?(([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.ASCII
    ),
    ",": re.compile(r"[-+]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)(e[-+]?\d+)?", re.ASCII),
}
_LONG_FRACTION = re.compile(r"-?[0-9]{1,7}\.[0-9]{2,20}")
_GROUP_SPACE = re.compile(r"(?<=\d)[\s'](?=\d{3}\b)")
_DECORATION = re.compile(r"^([-+(]?)[$%\s']*|[$%\s']*(\)?)$")
_NEGATIVE = re.compile(r"^\((.*)\)$|^([\d.,]+)-$")
_SYMBOLS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{RIGHT SINGLE QUOTATION MARK}": "'"}
    | dict.fromkeys("\xb9\xb2\xb3", "^")  # NFKC would turn these exponents into digits
)


def _remove_decoration(text: str) -> str:
    """Remove currency signs, percent signs and spaces, and write a negative with a leading -."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_SYMBOLS))
        text = "".join("$" if unicodedata.category(char) == "Sc" else char for char in text)
    text = _DECORATION.sub(r"\1\2", _GROUP_SPACE.sub("", text.lower()))
    return _NEGATIVE.sub(r"-\1\2", text)


def shorten_float32(text: str) -> str:
    """Return `text`, or its original spelling if it spells a float32 that was widened.

    >>> shorten_float32("0.10000000149011612"), shorten_float32("0.1000000001")
    ('0.1', '0.1000000001')
    """
    if len(text) > 9 and _LONG_FRACTION.fullmatch(text):
        narrow = np.float32(text)
        return str(narrow) if repr(float(narrow)) == text else text
    return text


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Return the number that stripped `text` spells with this `decimal_mark`, or None.

    >>> parse_number("$1,234.5", "."), parse_number("(1.234,5)", ","), parse_number("1,5", ".")
    (1234.5, -1234.5, None)
    """
    if decimal_mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    if text[:1].isalpha():
        return float(BOOLEANS[text.lower()]) if text.lower() in BOOLEANS else None
    if len(text) > MAX_DECORATED_LENGTH:
        return None
    text = _remove_decoration(text)
    if not _GROUPED[decimal_mark].fullmatch(text):
        return None
    return float(text.replace(OTHER_MARK[decimal_mark], "").replace(",", "."))
