"""Options for a file's syntax. Those left as None are detected from its first rows."""

import codecs
import re
from dataclasses import dataclass

from untuned.io.errors import Parameter, UsageError

MAX_TITLE_ROWS = 50  # above a header
SAMPLE_ROWS = 1000
FORMAT_EXTENSIONS = {
    "parquet": ("parquet", "pq"),
    "feather": ("feather", "arrow", "arrows", "ipc"),
    "jsonl": ("jsonl", "ndjson", "json"),
    "arff": ("arff",),
    "vw": ("vw",),
    "svmlight": ("svmlight", "svml", "svm", "libsvm"),
}
_COMPRESSION_SUFFIXES = re.compile(r"(\.(gz|gzip|bz2|xz|zst|zstd|zip))+$")
_URL = re.compile(r"([a-z]+::)*[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_CREDENTIALS = re.compile(
    r"""(?<=://) (
        [^/?:\[]* : (?![0-9]+[/?]|:) [^@]* @ ([^/?]*@)?  # a password, perhaps not escaped
        | [^/?]* @                                      # a token
    )""",
    re.VERBOSE,
)


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def redact_url(path: str) -> str:
    """Return a URL without its credentials and its query string, and a local path unchanged."""
    if not is_url(path):
        return path
    return re.split(r"[?#]", _CREDENTIALS.sub("", path))[0]


@dataclass(frozen=True)
class FormatOptions:
    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    has_header: bool = True
    sheet: str | None = None

    def get_format(self, path: str) -> str:
        extension = _COMPRESSION_SUFFIXES.sub("", redact_url(path).lower()).rpartition(".")[2]
        formats = (name for name, known in FORMAT_EXTENSIONS.items() if extension in known)
        return self.format or next(formats, "csv")

    def __post_init__(self) -> None:
        if self.separator in ("\\t", "tab"):
            object.__setattr__(self, "separator", "\t")
        separator, decimal, encoding = self.separator, self.decimal, self.encoding
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise UsageError(
                t"{Parameter('separator')} takes one ASCII character, or tab; got {separator!r}."
            )
        if decimal not in (None, ".", ","):
            raise UsageError(t"{Parameter('decimal')} takes . or a comma; got {decimal!r}.")
        try:
            "".encode(codecs.lookup(encoding or "utf-8").name)
        except LookupError:
            raise UsageError(
                t"{Parameter('encoding')} names no known encoding: {encoding!r}."
            ) from None
