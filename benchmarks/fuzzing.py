"""Mutates small files at random: each must be parsed or rejected, with no crash or hang.

python -m benchmarks.fuzzing [CASES_PER_SAMPLE]
"""

import faulthandler
import io
import random
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.timing import print_table
from untuned.io import examples, json_lines
from untuned.io.batch import ColumnRoles
from untuned.io.errors import DataError, UsageError
from untuned.io.options import FormatOptions
from untuned.io.payoffs import read_payoffs
from untuned.io.predictions import PredictionWriter
from untuned.io.reader import Reader
from untuned.io.sparse import merge_sparse_tables, split_into_sparse

TIMEOUT_SECONDS = 30
SAMPLES = {
    "table.csv": 'day,c,x,y\n2024-01-13,"a,b",1.5,2\n2024-01-14,d,$3,4\n2024-01-15,d,,7\n',
    "table.tsv": "x\ttime\ty\r\n1,5\t10:30\tyes\r\n2,5\t11:45\tno\r\n",
    "table.jsonl": '{"y": 1, "a": {"b": [2, "c"]}}\n{"y": 0, "d": "2024-01-13", "e": true}\n',
    "table.vw": "1 2 'tag|n:2 a:1.5 b |m c:paris\n-1 | a b:3\n| a\n",
    "table.svm": "2.5 qid:1 1:0.5 30:2 # note\n-1 2:1e3\n",
    "plain.jsonl": '{"y": 1, "a": 2.5, "b": "c"}\n{"y": 0, "a": null, "b": "d"}\n',
    "plain.vw": "1 |n a:1.5 b |m c\n-1 2 'tag| a b:3 a\n",
    "plain.svm": "2.5 1:0.5 30:2\n-1 2:1e3\n",
    "payoffs.csv": ",a,b\nc,1.5,-2\nd,3,4\n",
}
TOKENS = [
    *(bytes([byte]) for byte in b",;\t\r\n\"' |:#{}[]\\.-*^$%(0y\0\xff"),
    *(
        b"inf",
        b"NaN",
        b"1e999",
        b"1e308",
        b"null",
        b"9" * 400,
        b"\xef\xbb\xbf",
        b"\\ud800",
        b"Total",
    ),
    *(text.encode() for text in ("é", "\u2028", "\u0663", "\x85")),
]


def check_mutated_sample(path: Path, seed: int) -> bool:
    """Write a mutation of the sample `path.name`; return whether it is rejected or all finite.

    Errors other than `DataError` and `UsageError` propagate.
    """
    rng, data = random.Random(seed), bytearray(SAMPLES[path.name].encode())
    for _ in range(rng.randint(1, 5)):
        start, source = rng.randint(0, len(data)), rng.randint(0, len(data))
        replacement = rng.choice([b"", data[source : source + 9], *rng.choices(TOKENS, k=4)])
        data[start : start + rng.choice([0, 0, 1, 3, 20])] = replacement
    path.write_bytes(data)
    try:
        if path.stem == "payoffs":
            return bool(np.isfinite(read_payoffs(str(path), FormatOptions()).payoffs).all())
        for batch in Reader(
            [str(path)], ColumnRoles("y"), FormatOptions(), skip_bad=bool(seed % 2)
        ):
            table = merge_sparse_tables(batch.table.length, split_into_sparse(batch.table))
            PredictionWriter(io.BytesIO()).write_numbers(batch, {"weight": batch.weights})
            if not np.isfinite([*table.values, *batch.weights]).all():
                return False
    except DataError, UsageError:
        pass
    return True


def main(case_count: int) -> None:
    rows = []
    examples.MIN_BULK_BYTES = json_lines.MIN_BULK_BYTES = 0  # also exercises the bulk parsers
    with tempfile.TemporaryDirectory() as directory:
        for name in SAMPLES:
            path, failure_count = Path(directory, name), 0
            for seed in range(case_count):
                faulthandler.dump_traceback_later(TIMEOUT_SECONDS, exit=True)
                try:
                    assert check_mutated_sample(path, seed), "a parsed value is not finite"
                except BaseException as error:
                    failure_count += 1
                    print(name, seed, repr(error), path.read_bytes())
            rows.append((name, case_count, failure_count))
    faulthandler.cancel_dump_traceback_later()
    print_table(("sample", "cases", "failures"), rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
