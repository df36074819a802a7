"""Small input files, as users would bring them."""

import io

import pandas as pd

from tests.support.studies import grouped_study


def write_study(folder, study=None):
    """The files by their roles."""
    study = study or grouped_study()
    files = {role: folder / f"{role}.csv" for role in ("matrix", "truth", "labels")}
    pd.DataFrame(study.counts.toarray().T, study.genes, study.cells).astype(int).to_csv(files["matrix"])
    pd.DataFrame(study.truth.dense().T, study.genes, study.cells).astype(int).to_csv(files["truth"])
    pd.DataFrame({"cell": study.cells, "label": study.labels}).to_csv(files["labels"], index=False)
    return files


def read_matrix(source):
    if isinstance(source, bytes):
        return pd.read_csv(io.BytesIO(source), index_col=0, compression="gzip", keep_default_na=False)
    return pd.read_csv(source, index_col=0, keep_default_na=False)
