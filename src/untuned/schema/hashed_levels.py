"""The names under which a model file holds levels whose text it must not reveal."""

import base64
import hashlib
import re

DIGEST_LENGTH = 22
# Parsing strips a level, so none that was learned starts with a space.
_HASHED_LEVEL = re.compile(r"( #[A-Za-z0-9+/]{20}){1,2}")


class HashedLevel(str):
    """The digest of a level's spelling, then that of its match key if the two differ.

    It stays the level's name in a loaded model. `text` is a spelling that has since matched it.
    """

    __slots__ = ("text",)
    text: str | None

    @staticmethod
    def create(name: str, text: str | None) -> HashedLevel:
        level = HashedLevel(name)
        level.text = text
        return level


def compute_digest(text: str) -> str:
    """Return 120 bits of BLAKE2b, in `DIGEST_LENGTH` characters."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=15).digest()
    return " #" + base64.b64encode(digest).decode()


def is_hashed(level: str) -> bool:
    return level.startswith(" #") and bool(_HASHED_LEVEL.fullmatch(level))
