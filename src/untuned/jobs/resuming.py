"""Decides where each file resumes, so that a model neither repeats nor skips a row."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from untuned.io.checkpoints import FileCheckpoint, compute_fingerprint
from untuned.io.digests import FileDigest
from untuned.io.errors import DataError, Message, Parameter
from untuned.io.inputs import InputFile
from untuned.io.reader import Reader
from untuned.io.scanning import hash_file
from untuned.jobs.comparison import CheckpointIndex, FileComparison, has_windows

MAX_CHECKPOINTS = 10_000  # unless one run reads more files
MIN_DISTINCTIVE_ROWS = 16


class CheckpointTracker:
    """Matches the reader's files with `saved` checkpoints, and updates those as rows are learned.

    Without `resume`, each file starts a new checkpoint, which replaces any that it matches.
    """

    def __init__(self, reader: Reader, saved: list[FileCheckpoint], resume: bool) -> None:
        self._reader, self._files = reader.reopen() if saved else reader, reader.files
        self._unmatched = dict(enumerate(saved))
        self._is_finished = [False] * len(self._files)
        #: What the model has read of each file; None for a pipe.
        self.digests = [None if file.size is None else FileDigest() for file in self._files]
        self.unchanged_files: set[int] = set()  # by index; they need no second reading
        self.warnings: list[Message] = []
        if saved:
            self._match_files(CheckpointIndex(saved), resume)

    def _match_files(self, index: CheckpointIndex, resume: bool) -> None:
        comparisons = {
            file_index: FileComparison(file.name, hash_file(self._reader, file), index)
            for file_index, file in enumerate(self._files)
            if file.size is not None
        }
        matches: dict[int, tuple[FileCheckpoint, FileDigest]] = {}
        for is_moved in False, True:  # a checkpoint goes to the file of its name, if it can
            for file_index in sorted(comparisons.keys() - matches.keys()):
                file = self._files[file_index]
                if match := self._pop_match(file, comparisons[file_index], index, is_moved):
                    matches[file_index] = match
        windows, new_row_count = set[int](), 0
        for file_index, comparison in comparisons.items():
            checkpoint, digest = matches.get(file_index, (None, FileDigest()))
            if not resume:
                for saved_index in self._unmatched.keys() & comparison.namesakes:
                    if comparison.is_edited_copy(saved_index, 0):
                        del self._unmatched[saved_index]
                continue
            self.digests[file_index] = digest
            if checkpoint and comparison.is_unchanged(digest):
                self.unchanged_files.add(file_index)
            self._is_finished[file_index] = bool(checkpoint and checkpoint.finished)
            if not checkpoint or checkpoint.finished:  # otherwise an earlier run has checked it
                self._check_new_rows(self._files[file_index], comparison, digest.row_count)
                windows |= comparison.find_windows(digest.row_count)
                new_row_count += comparison.row_count - digest.row_count
        for checkpoint in self._unmatched.values():
            if windows and has_windows(checkpoint, windows, new_row_count):  # it has been split
                cause = f"These files largely repeat {_describe_rows(checkpoint)}"
                raise _create_edit_error(cause, checkpoint, 0, is_one_of_several=False)

    def _pop_match(
        self, file: InputFile, comparison: FileComparison, index: CheckpointIndex, is_moved: bool
    ) -> tuple[FileCheckpoint, FileDigest] | None:
        """Take the latest checkpoint whose rows the file starts with."""
        candidates = self._unmatched.keys() & {*comparison.prefixes, *index.by_first_row[None]}
        for saved_index in sorted(candidates, reverse=True):
            checkpoint = self._unmatched[saved_index]
            if (checkpoint.name != file.name) != is_moved:
                continue
            is_distinctive = checkpoint.rows >= MIN_DISTINCTIVE_ROWS
            if is_moved and not is_distinctive and _is_beside(checkpoint.name, file):
                continue
            if not checkpoint.sums:
                digest = self._convert_fingerprint(file, checkpoint)
            elif comparison.is_continuation(saved_index):
                digest = comparison.prefixes[saved_index].saved
            else:
                continue
            if digest:
                return self._unmatched.pop(saved_index), digest
        return None

    def _convert_fingerprint(
        self, file: InputFile, checkpoint: FileCheckpoint
    ) -> FileDigest | None:
        """Return the digest of a checkpoint of format 1 or 2, if the file has its bytes."""
        size, digest = checkpoint.size, FileDigest()
        if size > (file.size or 0) or checkpoint.fingerprint != compute_fingerprint(file, size):
            return None
        for hashes in hash_file(self._reader, file):
            digest.add_rows(hashes.take(hashes.rows < checkpoint.rows))
        return digest

    def _check_new_rows(self, file: InputFile, comparison: FileComparison, start_row: int) -> None:
        related = {i: self._unmatched[i] for i in comparison.list_related() if i in self._unmatched}
        for saved_index, checkpoint in related.items():
            if comparison.is_edited_copy(saved_index, start_row):
                cause = _describe_edit(file, checkpoint, comparison.locate_change(saved_index))
                raise _create_edit_error(cause, checkpoint, start_row, len(self._files) > 1)
        sharing = [
            saved.name for i, saved in related.items() if comparison.shares_rows(i, start_row)
        ]
        if sharing:
            note = t"{file.path} repeats some rows of {sharing[0]}. They are learned again."
            self.warnings.append(Message(note))
        elif not start_row and related.keys() & comparison.namesakes:
            note = t"{file.path} differs entirely from the earlier file of its name, so it is new."
            self.warnings.append(Message(note))

    @contextlib.contextmanager
    def digest_in_background(self, reader: Reader) -> Iterator[None]:
        """Fill the `reader`'s digests with all its rows, while the block learns them elsewhere."""
        scanner, is_cancelled = reader.reopen(), threading.Event()

        def digest_files() -> None:
            for file, digest in zip(reader.files, reader.digests, strict=True):
                if digest:
                    for hashes in hash_file(scanner, file):
                        if is_cancelled.is_set():
                            return
                        digest.add_rows(hashes)

        with ThreadPoolExecutor(1) as executor:
            digesting = executor.submit(digest_files)
            try:
                yield
                digesting.result()
            finally:
                is_cancelled.set()

    def create_checkpoints(self, current_index: int | None) -> list[FileCheckpoint]:
        """Return what to save, while at the file of `current_index`, or after all if it is None."""
        finished_count = len(self._files) if current_index is None else current_index
        own = []
        for file_index, (file, digest) in enumerate(zip(self._files, self.digests, strict=True)):
            if digest and file_index < finished_count:
                digest = digest.drop_partial_row()
            if digest and digest.row_count:
                is_finished = self._is_finished[file_index] or file_index < finished_count
                own.append(FileCheckpoint.create(file.name, digest, is_finished))
        return [*self._unmatched.values(), *own][-max(MAX_CHECKPOINTS, len(own)) :]


def _is_beside(name: str, file: InputFile) -> bool:
    """Whether a file of this name still exists, so that `file` is not that one after a move."""
    root = Path(file.path).parents[len(file.directories)]
    return not file.remote and (root / name).exists()


def _describe_rows(checkpoint: FileCheckpoint) -> str:
    return f"the {checkpoint.rows:,} rows that the model read in {checkpoint.name}"


def _describe_edit(file: InputFile, checkpoint: FileCheckpoint, change: range | None) -> str:
    cause = f"largely repeats {_describe_rows(checkpoint)}"
    if checkpoint.name == file.name:
        cause = f"has changed since the model read its first {checkpoint.rows:,} rows"
    location = f", first in rows {change.start + 1:,} to {change.stop:,}" if change else ""
    return f"{file.path} {cause}{location}"


def _create_edit_error(
    cause: str, checkpoint: FileCheckpoint, start_row: int, is_one_of_several: bool
) -> DataError:
    skip_count = start_row + checkpoint.decode_digest().count_rows_to_last_label()
    return DataError(
        t"{cause}. A model cannot unlearn rows, so to apply corrections, train a new one. To go on "
        t"after the rows already read, pass {'this file alone and ' * is_one_of_several}their "
        t"count, such as {Parameter('skip_rows', skip_count)}; "
        t"to learn every row, {Parameter('skip_rows', 0)}."
    )
