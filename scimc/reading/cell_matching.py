"""Finding the matrix's cells in another file, where names may be respelt, repeated or joined to a sample's."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from scimc.arrays import Array
from scimc.data.column import Column
from scimc.data.roles import DESIGN_ROLES, LABELS
from scimc.reading.names import BARCODE, cell_key, made_unique, match_cells, repeated
from scimc.reading.vocabulary import sampled

MAX_SAMPLES = 1000
MAX_SAMPLE_COLUMNS = 8
MIN_RARE_BARCODE = 14  # letters. Plates use the same few short barcodes for every sample
MIN_SHARED_BARCODES = 5
MIN_SHARE_AGREEING = 0.8  # of the cells that could match, for names or samples to have the last word
_FIRST_LANE = re.compile(r" [-.]1(?![^\W_])")


class Samples(NamedTuple):
    """One way to divide a file's cells into samples."""

    codes: Array
    words: list[frozenset[str]]  # of each sample's name
    is_column: bool  # or else it is what stands around the barcodes
    is_design: bool

    @classmethod
    def of(cls, texts: Sequence[str], *, is_column: bool, is_design: bool = True) -> "Samples":
        codes, names = pd.factorize(np.array(texts, object))
        return cls(codes, [frozenset(re.findall(r"[^\W_]+", name.lower())) for name in names], is_column, is_design)


@dataclass(frozen=True)
class CellNames:
    """One file's cells."""

    spellings: list[list[str]]  # each may have repeats
    annotations: Mapping[str, Column]
    are_in_users_order: bool = True

    @cached_property
    def numbers(self) -> list[list[str]]:
        """The spellings that may be no more than the rows' numbers."""
        return [names for names in self.spellings if all(map(str.isdigit, sampled(names)))]

    @cached_property
    def words(self) -> list[list[str]]:
        return [names for names in self.spellings if names not in self.numbers]

    @cached_property
    def barcoded(self) -> list[str]:
        return next((names for names in self.spellings if BARCODE.search(names[len(names) // 2])), self.spellings[0])

    @cached_property
    def keys(self) -> list[str]:
        return list(map(cell_key, self.barcoded))

    @cached_property
    def samples(self) -> list[Samples]:
        found = [Samples.of(_around_barcodes(self.barcoded), is_column=False)]
        has_repeats = len(set(self.keys)) < len(self.keys)
        for title, column in self.annotations.items():
            is_design = any(role.rank(title) is not None for role in DESIGN_ROLES)
            if is_design or (has_repeats and LABELS.rank(title) is None):
                found.append(Samples.of(column.texts(), is_column=True, is_design=is_design))
        few = [samples for samples in found if len(samples.words) <= min(MAX_SAMPLES, max(len(self.keys) / 2, 2))]
        return sorted(few, key=lambda samples: not samples.is_design)[:MAX_SAMPLE_COLUMNS]


def _around_barcodes(names: list[str]) -> list[str]:
    """A "-1" that all have tells no samples apart, and is no part of their names."""
    texts = [BARCODE.sub(" ", name) if BARCODE.search(name) else "" for name in names]
    rests = {text: _FIRST_LANE.sub(" ", text) for text in set(texts)}
    is_on_all = len(rests) > 1 and all(rest != text and rest.strip() for text, rest in rests.items())
    return [rests[text] for text in texts] if is_on_all else texts


def find_cells(ours: CellNames, theirs: CellNames) -> Array:
    """For each of our cells, its place among theirs, or -1. A cell that could be one of several gets none."""
    if all(side.numbers and side.words for side in (ours, theirs)):  # either may have been sorted and numbered anew
        places = find_cells(*(replace(side, spellings=side.words) for side in (ours, theirs)))
        if _n_found(places) >= MIN_SHARE_AGREEING * min(len(places), len(theirs.words[0])):
            return places
    n_theirs, pairs = len(theirs.spellings[0]), list(product(ours.spellings, theirs.spellings))
    is_same_list = ours.are_in_users_order and any(wanted == offered for wanted, offered in pairs)
    if any(wanted == offered and not repeated(wanted) for wanted, offered in pairs):
        return np.arange(n_theirs)
    pairs += [(names, theirs.spellings[0]) for names in _made_distinct(ours, theirs)]
    pairs += [(ours.spellings[0], names) for names in _made_distinct(theirs, ours)]
    best = max((match_cells(*pair) for pair in pairs), key=_n_found)
    if _n_found(best) == n_theirs:
        return best

    trusted = np.full(len(best), -1)
    for places, is_trusted in _by_sample(ours, theirs):
        trusted = max(trusted, places, key=_n_found) if is_trusted else trusted
        best = max(best, places, key=_n_found)
    if _n_found(trusted) >= max(MIN_SHARE_AGREEING * _n_found(best), 1):
        best = trusted
    return np.arange(n_theirs) if is_same_list and _n_found(best) < n_theirs else best


def _n_found(places: Array) -> int:
    return int(np.count_nonzero(places >= 0))


def _made_distinct(side: CellNames, other: CellNames) -> Iterator[list[str]]:
    """X and X-1 for X and X, as we and AnnData write them, if the other file has such. A lone X could be either."""
    distinct = made_unique(given := side.spellings[0])
    if side.are_in_users_order and not (set(distinct) - set(given)).isdisjoint(other.spellings[0]):
        yield distinct


def _by_sample(ours: CellNames, theirs: CellNames) -> Iterator[tuple[Array, bool]]:
    """Matches by barcode and sample, and whether the files themselves say that those are the same samples."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    codes, keys = pd.factorize(np.array(ours.keys + theirs.keys, object))
    our_keys, their_keys = codes[: len(ours.keys)], codes[len(ours.keys) :]
    is_rare = bool(BARCODE.fullmatch(keys[0])) and len(keys[0]) >= MIN_RARE_BARCODE

    def matched(one: Samples, other: Samples, links: Array) -> Array:
        """`links` flags the pairs of samples that are the same, or of which one is part of the other."""
        graph = sparse.block_array([[None, sparse.csr_array(links)], [sparse.csr_array(links.T), None]])
        n_parts, parts = connected_components(graph, directed=False)
        wanted = pd.Series(our_keys * n_parts + parts[one.codes]).drop_duplicates(keep=False)
        offered = pd.Series(their_keys * n_parts + parts[len(links) + other.codes]).drop_duplicates(keep=False)
        places = np.full(len(our_keys), -1)
        places[wanted.index] = np.append(offered.index, -1)[pd.Index(offered).get_indexer(wanted)]
        return places

    for one, other in product(ours.samples, theirs.samples):
        if (links := _named_alike(one, other)).any():
            yield matched(one, other, links), one.is_design and other.is_design and max(links.shape) > 1
        if is_rare and one.is_design and other.is_design and not _are_other_lanes(one, other):
            by_key = (
                sparse.csr_array((np.ones(len(rows)), (rows, samples.codes)), (len(keys), len(samples.words))).sign()
                for rows, samples in ((our_keys, one), (their_keys, other))
            )
            shared = (next(by_key).T @ next(by_key)).toarray()
            smaller = np.minimum.outer(np.bincount(one.codes), np.bincount(other.codes))
            links = shared >= np.maximum(smaller / 2, MIN_SHARED_BARCODES)  # far more than chance gives
            if 2 * shared[~links].sum() < shared[links].sum():
                yield matched(one, other, links), False


def _named_alike(one: Samples, other: Samples) -> Array:
    """GSM1_ctrl is ctrl. A lane's number says nothing about a column's, unless both have the same numbers."""
    is_same = np.array([[bool(ours) and ours == theirs for theirs in other.words] for ours in one.words])
    if set(one.words) == set(other.words) or (is_same.any() and one.is_column == other.is_column):
        return is_same

    def is_part(part: frozenset[str], whole: frozenset[str]) -> bool:
        return part <= whole and not all(map(str.isdigit, part))

    return np.array([[is_part(ours, theirs) or is_part(theirs, ours) for theirs in other.words] for ours in one.words])


def _are_other_lanes(one: Samples, other: Samples) -> bool:
    """All of one file's barcodes end in -1, and all of the other's in -2. A column with one value says even less."""
    if max(len(one.words), len(other.words)) > 1:
        return False
    words = one.words[0], other.words[0]
    return one.is_column or other.is_column or all(len(lane) == 1 and min(lane).isdigit() for lane in words)
