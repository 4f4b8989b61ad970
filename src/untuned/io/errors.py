"""Errors and messages about files. They name parameters, which each interface respells."""

import difflib
from collections.abc import Callable, Collection, Iterator
from string.templatelib import Template, convert
from typing import Any, NamedTuple

MAX_LISTED_COLUMNS = 12


class Parameter(NamedTuple):
    """A parameter that a message mentions, by its Python name, and perhaps a value for it."""

    name: str
    value: Any = None


class Message:
    """Text from a string, or from a template whose fields may be parameters or other messages.

    >>> message = Message(t"Pass {Parameter('date_format', '%d/%m/%Y')}.")
    >>> str(message), message.format(lambda name: "/" + name.upper())
    ("Pass date_format='%d/%m/%Y'.", 'Pass /DATE_FORMAT %d/%m/%Y.')
    """

    def __init__(self, text: str | Template | Message) -> None:
        self.parts: tuple[str | Parameter, ...] = tuple(_flatten_text(text))

    def format(self, spell_parameter: Callable[[str], str] | None = None) -> str:
        """Render the text. `spell_parameter` maps a parameter's name to an option's."""
        return "".join(_format_part(part, spell_parameter) for part in self.parts)

    def __str__(self) -> str:
        return self.format()

    def __repr__(self) -> str:
        return f"Message({str(self)!r})"


def _flatten_text(text: str | Template | Message) -> Iterator[str | Parameter]:
    if isinstance(text, Message):
        yield from text.parts
        return
    for part in [text] if isinstance(text, str) else text:
        if isinstance(part, str):
            yield part
        elif isinstance(part.value, Parameter):
            yield part.value
        elif isinstance(part.value, Template | Message):
            yield from _flatten_text(part.value)
        else:
            yield format(convert(part.value, part.conversion), part.format_spec)


def _format_part(part: str | Parameter, spell_parameter: Callable[[str], str] | None) -> str:
    if isinstance(part, str):
        return part
    if spell_parameter is None:
        return part.name if part.value is None else f"{part.name}={part.value!r}"
    is_flag = part.value is None or part.value is True
    return spell_parameter(part.name) + ("" if is_flag else f" {part.value}")


class InputError(ValueError):
    """``str(error)`` names parameters as Python does; ``error.message.format`` respells them."""

    def __init__(self, message: str | Template | Message) -> None:
        self.message = Message(message)
        super().__init__(self.message)


class DataError(InputError):
    """The file cannot be used as it is."""


class UsageError(InputError):
    """A parameter does not fit the file or the model."""


def find_column(name: str, names: Collection[str], parameter: str, source: str) -> str:
    """Return the column that `parameter` names, in any letter case, or suggest the nearest."""
    if name in names:
        return name
    by_folded_name = {other.casefold(): other for other in names}
    if name.strip().casefold() in by_folded_name and len(by_folded_name) == len(names):
        return by_folded_name[name.strip().casefold()]
    if nearest := difflib.get_close_matches(name.casefold(), by_folded_name, 1, 0.5):
        advice = f"Did you mean {by_folded_name[nearest[0]]!r}?"
    else:
        listed = ", ".join(map(repr, list(names)[:MAX_LISTED_COLUMNS]))
        advice = f"It has {listed}{', ...' * (len(names) > MAX_LISTED_COLUMNS)}."
    raise UsageError(
        t"{Parameter(parameter)} names {name!r}, but {source} has no such column. {advice}"
    )
