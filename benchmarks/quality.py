"""Progressive validation loss on the twelve streams, relative to the best tuned peer's."""

import json

from benchmarks.streams import (
    SHARED_DIRECTORY,
    STREAM_DIRECTORY,
    compute_geometric_mean,
    compute_loss,
    create_task_options,
    load_streams,
    run_untuned,
)
from benchmarks.timing import print_table


def main() -> None:
    reference = json.loads((SHARED_DIRECTORY / "reference" / "peer-losses.json").read_text())
    rows = []
    for name, task, table in load_streams():
        peer_results, target = reference["streams"][name]["tuned"], table["target"]
        peer_loss, peer = min((result["loss"], peer) for peer, result in peer_results.items())
        arguments = "learn", STREAM_DIRECTORY / f"{name}.csv.gz", *create_task_options(task, target)
        loss, linear_loss = (
            compute_loss(run_untuned(*arguments, "--predictions", "-", *options), task, target)
            for options in ([], ["--linear"])
        )
        rows.append([name, peer, peer_loss, loss, loss / peer_loss, linear_loss / peer_loss])
    means = [compute_geometric_mean([row[column] for row in rows]) for column in (4, 5)]
    header = "stream", "best tuned peer", "peer loss", "untuned loss", "ratio", "ratio, --linear"
    print_table(header, [*rows, ["geometric mean", "", "", "", *means]])


if __name__ == "__main__":
    main()
