"""Writes a saved model's frozen predictions for the rows of files."""

import contextlib
from collections.abc import Callable

from untuned.io.options import FormatOptions
from untuned.io.predictions import open_prediction_writer
from untuned.io.prefetch import prefetch_batches
from untuned.io.reader import Reader
from untuned.jobs.adapter import ModelSetup
from untuned.jobs.progress import Progress


class PredictionJob:
    """`keep` names the input columns to copy to the output."""

    def __init__(
        self,
        setup: ModelSetup,
        files: list[str],
        format_options: FormatOptions,
        *,
        keep: list[str],
        skip_bad: bool = False,
    ) -> None:
        roles = setup.roles
        roles.target, roles.weight, roles.time = None, None, None
        roles.keep, roles.predict_only = keep, True
        self.reader = Reader(files, roles, format_options, setup.schema, skip_bad=skip_bad)
        self.adapter = setup.create_adapter(self.reader)

    def run(self, output_path: str, on_progress: Callable[[Progress], None]) -> None:
        row_count = 0
        with (
            open_prediction_writer(output_path) as writer,
            contextlib.closing(prefetch_batches(self.reader)) as batches,
        ):
            for batch in batches:
                self.adapter.predict_batch(writer, batch)
                row_count += batch.table.length
                on_progress(Progress(batch.bytes_read, self.reader.total_bytes, row_count))
            writer.file.publish()
        self.adapter.finish_input()
