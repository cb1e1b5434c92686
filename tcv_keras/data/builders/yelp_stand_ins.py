"""Other Yelp reviews that a user may have in place of the benchmark: `.ss` sets and CSV exports."""

import dataclasses
import re
from pathlib import Path

from tcv_keras.data.examples import Dataset
from tcv_keras.data.user_files import Columns, read_dataset
from tcv_keras.files import catalogue, downloads


def load_yelp_stand_in(data_dir: Path | None) -> Dataset | None:
    """Returns the largest such source in `<data_dir>/yelp/`, unless the benchmark itself is there."""
    if data_dir is None or downloads.find_in_data_dir(catalogue.YELP, data_dir):
        return None
    folder = data_dir / catalogue.YELP.folder
    sources = sorted([*folder.glob("*.train.ss"), *folder.glob("*.csv")])
    if not sources:
        return None
    source = max(sources, key=lambda path: path.stat().st_size)
    is_export = source.suffix == ".csv"
    dataset = read_dataset(str(source), None, Columns(text="text", label="stars") if is_export else Columns())
    papers_set = None if is_export else re.match(r"yelp-201[345]", source.name)
    note = (
        f"These reviews come from {source.name}, which is not the Yelp Review Full benchmark, "
        "so figures are not comparable with those published for it."
    )
    name = papers_set[0] if papers_set else "yelp-sample"
    return dataclasses.replace(dataset, name=name, notes=(note, *dataset.notes))
