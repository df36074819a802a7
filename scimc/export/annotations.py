"""What goes into obs, var and uns, under names that take nothing from the user."""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain, count
from typing import Any

import numpy as np
import pandas as pd

from scimc.data.column import H5AD_INDEX, Column
from scimc.data.dataset import Dataset
from scimc.data.original import Names, Original
from scimc.data.roles import COLUMN_ROLES, LABELS
from scimc.reading.names import made_unique

LABEL_TITLE = "label"


def free_name(name: str, taken: Collection[str]) -> str:
    """label, or else scimc_label, scimc_label_2 and so on."""
    choices = chain([name, f"scimc_{name}"], (f"scimc_{name}_{number}" for number in count(2)))
    return next(choice for choice in choices if choice not in taken)


def element_names(names: Iterable[str]) -> list[str]:
    """The names, changed only where HDF5 or AnnData would read something else into them."""
    allowed = [name.replace("/", "_").replace("\0", "") for name in names]
    return made_unique([H5AD_INDEX, *(name if name.strip(".") else f"_{name}" for name in allowed)])[1:]


def cell_columns(dataset: Dataset) -> dict[str, Column]:
    """The matrix's own annotations, then what the other files told about the cells."""
    original = dataset.original
    columns = dict(original.cell_annotations)
    for role in COLUMN_ROLES:
        if role is not LABELS and role.name in original.roles:
            columns.setdefault(dataset.summary.chosen.get(role.option, role.name), original.roles[role.name])
    if labels := original.roles.get(LABELS.name):
        own = columns.get(LABEL_TITLE)
        if own is None or own.texts() != labels.texts():
            columns[free_name(LABEL_TITLE, columns)] = Column.of_texts(labels.texts(), "category")
    return columns


def has_needless_labels(dataset: Dataset) -> bool:
    """Whether a later reading would find the labels without our copy of them, under the user's own title."""
    own, labels = dataset.original.cell_annotations, dataset.original.roles.get(LABELS.name)
    ranks = {title: rank for title in own if (rank := LABELS.rank(title)) is not None}
    if not labels or not ranks or LABEL_TITLE in own:
        return False
    return own[min(ranks, key=ranks.__getitem__)].texts() == labels.texts()


def obs_of(dataset: Dataset) -> pd.DataFrame:
    return _frame(cell_columns(dataset), dataset.original.cells)


def var_of(original: Original) -> pd.DataFrame:
    return _frame(dict(original.gene_annotations), original.genes)


def added_to_obs(dataset: Dataset, own_titles: Collection[str]) -> dict[str, Any]:
    """What an AnnData's obs lacks."""
    added = {title: column for title, column in cell_columns(dataset).items() if title not in own_titles}
    return {
        title: storable(column.for_pandas()) for title, column in zip(element_names(added), added.values(), strict=True)
    }


def on_all_genes(original: Original, values: Any) -> Any:
    """From a value for each of the study's genes. The others get False, or a missing value."""
    column = pd.Series(pd.Series(values).array, original.genes.kept)
    everything = range(len(original.genes.names))
    return storable(column.reindex(everything, fill_value=False if column.dtype == bool else None).array)


def storable(values: Any) -> Any:
    """A column as every version of AnnData writes and reads it. Text with gaps has to be categorical."""
    column = pd.Series(values)
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = pd.Index(texts := storable(column.cat.categories), texts.dtype)
        return pd.Categorical.from_codes(column.cat.codes, dtype=pd.CategoricalDtype(levels, column.cat.ordered))
    if column.dtype.kind in "biuf" or column.dtype.name == "string":
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    codes, levels = pd.factorize(column.astype(object).map(_without_nul, na_action="ignore"))
    texts = levels.to_numpy(object)
    return pd.Categorical.from_codes(codes, pd.Index(texts, object)) if column.hasnans else texts[codes]


def storable_frame(frame: pd.DataFrame) -> pd.DataFrame:
    index = pd.Index(names := storable(frame.index), names.dtype, name=frame.index.name)
    columns = {title: pd.Series(values := storable(column), dtype=values.dtype) for title, column in frame.items()}
    return pd.DataFrame(columns, pd.RangeIndex(len(frame))).set_axis(index)


def as_uns(record: Any) -> Any:
    """JSON's values as AnnData can write them: without nulls, and with a list of records keyed by position."""
    if isinstance(record, Mapping):
        given = {str(key): value for key, value in record.items() if value is not None}
        return dict(zip(element_names(given), map(as_uns, given.values()), strict=True))
    if not isinstance(record, list | tuple):
        return record if isinstance(record, int | float) else _without_nul(record)
    if all(isinstance(entry, str) for entry in record):
        return np.array(list(map(_without_nul, record)), object)
    are_numbers = all(isinstance(entry, int | float) for entry in record)
    return np.array(record) if are_numbers else as_uns(dict(enumerate(record)))


def _frame(columns: dict[str, Column], axis: Names) -> pd.DataFrame:
    own = columns.pop(H5AD_INDEX).texts() if H5AD_INDEX in columns else axis.names
    index = [text or name for text, name in zip(own, axis.names, strict=True)]  # only some samples may have had one
    values = (column.for_pandas() for column in columns.values())
    return storable_frame(pd.DataFrame(dict(zip(element_names(columns), values, strict=True)), index))


def _without_nul(text: Any) -> str:
    return str(text).replace("\0", "")
