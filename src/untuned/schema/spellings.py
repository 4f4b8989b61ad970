"""Matches the spellings of one level, such as ``Oslo`` and ``OSLO``, or ``02139`` and ``2139``."""

import re
import unicodedata
from collections.abc import Container, Iterable

from untuned.schema.columns import MAX_LEVELS
from untuned.schema.dates import ISO_DATE
from untuned.schema.hashed_levels import DIGEST_LENGTH, HashedLevel, compute_digest, is_hashed
from untuned.schema.numbers import BOOLEANS, shorten_float32
from untuned.schema.values import classify_value

_WHOLE_FLOAT = re.compile(r"(-?[0-9]+)\.0+")
#: ASCII text that is its own normalized spelling and, letter case aside, its own match key.
REGULAR_LEVEL = re.compile(
    r"[2-9]|[1-9][0-9]+|(?![-0-9.]+\Z|[0-9]{4}-|(?ai:true|false)\Z)[!-~](?:[ -~]*[!-~])?"
)


def normalize_level(text: str) -> str:
    """Return the spelling of a new level: stripped, and with "7.0" written as "7"."""
    text = text.strip()
    if "." not in text:
        return text
    return match[1] if (match := _WHOLE_FLOAT.fullmatch(text)) else shorten_float32(text)


def fold_case(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).lower()


class LevelIndex:
    """A column's learned levels. A known spelling is itself; another finds one by its match key.

    A `HashedLevel` matches exactly the spellings that its text would.
    """

    def __init__(self, match_case: bool, levels: Iterable[str] = ()) -> None:
        self.match_case = match_case
        self.levels: dict[str, None] = {}  # an ordered set
        self._aliases: dict[str, str] = {}  # by match key, where that differs from the level
        self.hashed_levels: dict[str, HashedLevel] = {}  # by the digest of the spelling
        self._hashed_aliases: dict[str, HashedLevel] = {}  # by that of the match key
        self.add_levels(levels)

    def get_match_key(self, level: str) -> str:
        """Return what the spellings of one normalized `level` have in common.

        Model files hold digests of match keys, so a change to them needs a new format.
        """
        if not level[:1].isdigit():
            if len(level) <= 5 and level.lower() in BOOLEANS:
                return str(BOOLEANS[level.lower()])
        elif level.isdigit():
            level = level.lstrip("0") or "0"
        elif ISO_DATE.match(level) and (token := classify_value(level, ".", None)).date_format:
            level = f"\0{token.instant}"
        return level if self.match_case else fold_case(level)

    def find_level(self, match_key: str) -> str | None:
        if match_key in self.levels:
            return match_key
        alias = self._aliases.get(match_key)
        if not self.hashed_levels:
            return alias
        digest = compute_digest(match_key)
        return self.hashed_levels.get(digest) or alias or self._hashed_aliases.get(digest)

    def find_hashed_level(self, text: str) -> HashedLevel | None:
        """Return the hashed level that `text` matches, if any. It always has a text."""
        found: str | None = self.hashed_levels.get(compute_digest(text))
        if not found and (level := normalize_level(text)) not in self.levels:
            found = self.hashed_levels.get(compute_digest(level)) if level != text else None
            found = found or self.find_level(self.get_match_key(level))
        if not isinstance(found, HashedLevel):
            return None
        return found if found.text else HashedLevel.create(found, normalize_level(text))

    def has_spelling(self, text: str) -> bool:
        return text in self.levels or (
            bool(self.hashed_levels) and compute_digest(text) in self.hashed_levels
        )

    def get_text(self, level: str) -> str | None:
        """Return a level itself or, if it is hashed, the spelling that was learned since."""
        hashed = self.hashed_levels.get(level[:DIGEST_LENGTH]) if self.hashed_levels else None
        return level if hashed is None else hashed.text

    def hash_level(self, level: str) -> str:
        if is_hashed(level):
            return level
        match_key = self.get_match_key(normalize_level(level))
        return compute_digest(level) + (compute_digest(match_key) if match_key != level else "")

    def get_regular_keys(self, spellings: list[str]) -> list[str]:
        """Return the match keys of spellings, which are valid for a `REGULAR_LEVEL`."""
        return spellings if self.match_case else list(map(str.lower, spellings))

    def find_unmatched(self, spellings: list[str], new_keys: Container[str]) -> list[bool]:
        """Flag the regular spellings that match no level, as most of an id column's do."""
        keys = self.get_regular_keys(spellings)
        levels, aliases, is_regular = self.levels, self._aliases, REGULAR_LEVEL.fullmatch
        flags = [
            not (key in levels or key in aliases or key in new_keys)
            and (bool(is_regular(text)) or text in ("0", "1"))
            for text, key in zip(spellings, keys, strict=True)
        ]
        if not self.hashed_levels:
            return flags
        pairs = zip(flags, spellings, strict=True)
        return [flag and not self.find_hashed_level(text) for flag, text in pairs]

    def should_store(self, level: str) -> bool:
        return True

    def add_levels(self, levels: Iterable[str]) -> None:
        for level in filter(self.should_store, levels):
            if is_hashed(level):
                self._add_hashed_level(level)
            elif len(self.levels) < MAX_LEVELS:
                self.levels[level] = None
                if level.isdigit() and level.isascii() and level[0] != "0":
                    continue  # a code, which is its own match key
                if (match_key := self.get_match_key(normalize_level(level))) != level and not (
                    self._hashed_aliases and compute_digest(match_key) in self._hashed_aliases
                ):
                    self._aliases.setdefault(match_key, level)

    def remove_level(self, level: str) -> None:
        self.levels.pop(level, None)
        if is_hashed(level):
            self.hashed_levels.pop(level[:DIGEST_LENGTH], None)
            if self._hashed_aliases.get(level[DIGEST_LENGTH:]) == level:
                del self._hashed_aliases[level[DIGEST_LENGTH:]]
        elif self._aliases.get(match_key := self.get_match_key(normalize_level(level))) == level:
            del self._aliases[match_key]

    def _add_hashed_level(self, name: str) -> None:
        """Past `MAX_LEVELS`, a model still finds a level by its own spelling, so this must too."""
        digest, key_digest = name[:DIGEST_LENGTH], name[DIGEST_LENGTH:]
        level = self.hashed_levels.setdefault(digest, HashedLevel.create(name, None))
        level.text = level.text or (name.text if isinstance(name, HashedLevel) else None)
        if key_digest and len(self.levels) < MAX_LEVELS:
            self._hashed_aliases.setdefault(key_digest, level)
        self.levels[level] = None


class KeyLevelIndex(LevelIndex):
    """For the key column. Keys match exactly, so only those with another spelling are stored."""

    def get_match_key(self, level: str) -> str:
        return str(BOOLEANS.get(level.lower(), level)) if len(level) <= 5 else level

    def should_store(self, level: str) -> bool:
        if REGULAR_LEVEL.fullmatch(level):
            return False
        match_key = self.get_match_key(normalize_level(level))
        return match_key != level or match_key in ("0", "1")
