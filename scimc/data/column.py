"""One annotation of the cells or of the genes, whichever kind of file it came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from scimc.arrays import Array

# Where symbols replace an h5ad's identifiers as the genes' names, those are kept under this title
# and are the index again in downloads.
H5AD_INDEX = "_index"

Kind: TypeAlias = Literal["plain", "category", "ordered"]


@dataclass(frozen=True)
class Column:
    """Numbers; or, with `levels`, each entry's place among those, which is -1 for a missing entry."""

    values: Array
    levels: list[str] | list[float] | None = None
    kind: Kind = "plain"

    @classmethod
    def of_texts(cls, texts: Iterable[str], kind: Kind = "plain") -> Self:
        places = {"": -1}
        codes = [places.setdefault(text, len(places) - 1) for text in texts]
        return cls(np.array(codes, np.int32), list(places)[1:], kind)

    @classmethod
    def of_series(cls, series: pd.Series) -> Self:
        """Nullable numbers with missing entries become floats."""
        if isinstance(series.dtype, pd.CategoricalDtype):
            categories = series.cat.categories
            levels = categories.tolist() if categories.dtype.kind in "biuf" else list(map(_as_text, categories))
            return cls(series.cat.codes.to_numpy(), levels, "ordered" if series.cat.ordered else "category")
        if series.dtype.kind not in "biuf":
            return cls.of_texts(map(_as_text, series.astype(object).where(series.notna(), "").tolist()))
        if isinstance(series.dtype, np.dtype):
            return cls(series.to_numpy())
        return cls(series.to_numpy(float, na_value=np.nan) if series.hasnans else np.array(series.tolist()))

    def for_pandas(self) -> Array | pd.Categorical:
        if self.levels is None:
            return self.values
        if self.kind == "plain":
            return np.array([*self.levels, None], object)[self.values]
        codes, levels = pd.factorize(pd.Index(self.levels))  # a file may repeat a level
        return pd.Categorical.from_codes(np.append(codes, -1)[self.values], levels, ordered=self.kind == "ordered")

    def texts(self) -> list[str]:
        """Each entry as text, which is empty for a missing one."""
        if self.levels is None:
            return [spelt(value) for value in self.values.tolist()]
        levels = [*map(spelt, self.levels), ""]
        return [levels[code] for code in self.values.tolist()]

    def take(self, places: Array) -> "Column":
        return replace(self, values=self.values[places])


def columns_of(frame: pd.DataFrame) -> dict[str, Column]:
    return {str(title): Column.of_series(series) for title, series in frame.items()}


def frame_of(columns: Mapping[str, Column], index: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({title: column.for_pandas() for title, column in columns.items()}, pd.Index(index, object))


def _as_text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def spelt(value: str | float) -> str:
    if isinstance(value, float):
        return "" if np.isnan(value) else f"{value:.15g}"
    return str(value)
