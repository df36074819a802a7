"""Parts of the real datasets, the same on every run."""

from dataclasses import replace

import numpy as np

from benchmarks.known_truth import part_of
from benchmarks.masking import with_variable_genes
from scimc.arrays import Array
from scimc.matrices.study import Bulk, Study


def of_cells(study: Study, cells: Array) -> Study:
    """Less the genes that have no counts in them."""
    return _with_bulk(part_of(study, cells, np.flatnonzero(study.counts[cells].sum(axis=0))), study)


def random_cells(study: Study, n_cells: int) -> Study:
    return of_cells(study, _draw(len(study.cells), n_cells))


def random_genes(study: Study, n_genes: int) -> Study:
    return _with_bulk(part_of(study, np.arange(len(study.cells)), _draw(len(study.genes), n_genes)), study)


def variable_genes(study: Study, n_genes: int) -> Study:
    return _with_bulk(with_variable_genes(study, n_genes), study)


def _draw(length: int, wanted: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(length)[:wanted])


def _with_bulk(part: Study, whole: Study) -> Study:
    if whole.bulk is None:
        return part
    return replace(part, bulk=Bulk(whole.bulk.samples, whole.bulk.values[:, np.isin(whole.genes, part.genes)]))
