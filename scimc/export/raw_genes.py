"""Finding an AnnData's own genes among those of its raw, since which var may have been renamed, cut or sorted."""

import numpy as np
import pandas as pd

from scimc.arrays import Array
from scimc.data.column import columns_of
from scimc.data.original import Original
from scimc.reading.expression import match_any_spelling, spellings_of_genes
from scimc.reading.names import made_unique


def places_in_raw(original: Original, var: pd.DataFrame) -> Array | None:
    """None unless something shows where each lies: a name, an identifier or a column that both have."""
    names, given = list(map(str, var.index)), original.genes.as_given
    wanted, offered = spellings_of_genes(names, columns_of(var)), spellings_of_genes(given, original.gene_annotations)
    wanted.sort(key=lambda texts: all(map(str.isdigit, texts)))  # rows may have been numbered anew
    # TBCE is the first of two only if var has been made unique, which a name such as TBCE-1 shows.
    distinct = [made_unique(texts) for texts in offered]
    offered += [
        unique for unique, texts in zip(distinct, offered, strict=True) if (set(unique) - set(texts)) & set(names)
    ]
    places = match_any_spelling(wanted, offered)
    found = np.flatnonzero(places >= 0)
    if len(found) == len(names):
        return places
    is_unmoved = len(names) == len(given) and 2 * len(found) > len(names) and np.array_equal(places[found], found)
    return np.arange(len(names)) if is_unmoved or names == given else None
