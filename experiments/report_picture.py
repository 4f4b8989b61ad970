"""Takes a screenshot of the report on the bundled demo data. Requires Chromium.

python -m experiments.report_picture
"""

import io
import tempfile
from pathlib import Path

import polars as pl
from PIL import Image

from experiments.browser import open_browser
from experiments.figures import OUTPUT_DIRECTORY
from untuned import Regressor
from untuned.cli.demo import DATA_DIRECTORY


def main() -> None:
    flights = pl.read_csv(
        DATA_DIRECTORY / "flights.csv.gz", try_parse_dates=True, infer_schema_length=None
    )
    model = Regressor(interval=0.9)
    model.notes["target"] = "minutes late"
    run = model.learn_many(flights.drop("delay"), flights["delay"])
    with tempfile.TemporaryDirectory() as directory, open_browser() as tab:
        page = Path(directory, "report.html")
        run.report(page, title="How late will each flight from New York arrive?")
        tab.open_page(page, width=1440)
        image = Image.open(io.BytesIO(tab.take_screenshot()))
    image.save(OUTPUT_DIRECTORY / "report.png", optimize=True)
    print("Wrote docs/figures/report.png")


if __name__ == "__main__":
    main()
