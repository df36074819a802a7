"""Reading all of an experiment's sources, and matching them by name."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from scimc.arrays import Progress, no_progress
from scimc.data.bulk_names import group_of_sample
from scimc.data.dataset import Dataset, study_of
from scimc.data.design import design_of
from scimc.data.original import Original
from scimc.data.roles import COLUMN_ROLES, FILE_ROLES, GENES, IMPUTED, LABELS, MATRIX, TIMES
from scimc.data.study import Study
from scimc.data.summary import Summary
from scimc.errors import Refusal
from scimc.reading.cell_table import CellTable, aligned, read_cell_table
from scimc.reading.columns import LABELS_FILE, MATRIX_FILE, TIMES_FILE, Columns, choose_columns
from scimc.reading.companions import read_companions
from scimc.reading.gene_list import read_gene_list
from scimc.reading.matrix import Matrix, read_matrix
from scimc.reading.options import Limits, ReadOptions
from scimc.reading.reference import Reference
from scimc.reading.sources import Sources, Workspace, blaming, named_sources
from scimc.wording import about, listed, quoted

MATRIX_SHARE_OF_WORK = 0.8
CELL_FILES = {LABELS.name: LABELS_FILE, TIMES.name: TIMES_FILE}


def read_dataset(
    sources: Sources, options: ReadOptions, limits: Limits, scratch: Path, progress: Progress = no_progress
) -> Dataset:
    """Read an experiment. Counts that would not fit the memory stay on disk.

    Parameters
    ----------
    sources
        For each file role that is given, a path or an object. The matrix may be a list of those or of
        (name, source), or a mapping from names; `imputed` is a mapping from names.
    options
        What to overrule.
    limits
        The largest input that is accepted.
    scratch
        An existing folder that outlasts the dataset: such counts stay there, and true and imputed matrices.
    progress
        Is told the share of the work that is done.

    Raises
    ------
    Refusal
        If a source cannot be used.
    """
    sources = {role: source for role, source in sources.items() if source is not None}
    if unknown := sorted(sources.keys() - {role.name for role in FILE_ROLES}):
        raise Refusal(f"There is no input called {listed(unknown)}.")
    if not (matrices := named_sources(sources.get(MATRIX.name, []))):
        raise Refusal("There is no matrix.")
    options.imputed_transforms(sources.get(IMPUTED.name, {}))  # a slip in it is refused before the long reading
    space = Workspace(limits, scratch)
    tables = {role: _cell_table(sources[role], role, space) for role in CELL_FILES if role in sources}
    mentioned = set().union(*(table.mentioned() for table in tables.values()))
    matrix = read_matrix(matrices, options, mentioned, space, lambda share: progress(MATRIX_SHARE_OF_WORK * share))
    progress(MATRIX_SHARE_OF_WORK)

    whole, notes = matrix.whole, matrix.whole.notes
    files = {MATRIX_FILE: whole.obs}
    for role, table in tables.items():
        with blaming(CELL_FILES[role]):
            files[CELL_FILES[role]] = aligned(table, whole, role.removesuffix("s"), notes)
    columns = choose_columns(files, matrix.cells, options, matrix.origin.identities, notes)
    original = Original(
        matrix.cells,
        matrix.genes,
        matrix.as_read,
        matrix.log_base,
        columns.annotations,
        whole.var,
        columns.values,
        matrix.origin.anndata,
        anndata_part=matrix.origin.anndata_part,
    )
    if GENES.name in sources:
        with space.opened("list of genes", sources[GENES.name]) as upload:
            places, remarks = read_gene_list(sources[GENES.name], upload, original)
        original = replace(original, chosen_genes=places)
        notes += [about("list of genes", remark) for remark in remarks]
    reference = Reference(matrix.counts, matrix.cells, matrix.genes, whole)
    parts = {"protein": matrix.protein} | read_companions(sources, options, reference, space, notes)
    study = study_of(original, matrix.counts, columns.titles(), **parts)
    notes += _on_bulk_groups(study)
    progress(1)
    return Dataset(study, _summary(study, original, matrix, columns, notes), original)


def _cell_table(source: Any, role: str, space: Workspace) -> CellTable:
    with space.opened(CELL_FILES[role], source) as upload:
        return read_cell_table(source, role.removesuffix("s"), upload)


def _on_bulk_groups(study: Study) -> list[str]:
    if study.bulk is None:
        return []
    owners = {sample: group_of_sample(sample, study.groups) for sample in study.bulk.samples}
    matched, strays = sorted(set(filter(None, owners.values()))), [name for name in owners if not owners[name]]
    outcome = "so it cannot be the reference for differential genes, and only methods will use it"
    if not study.groups:
        note = f"There are no labels to match its samples to, {outcome}."
    elif len(matched) < 2:
        found = f"Only the group {listed(matched)} has samples in it" if matched else "Its samples match no group"
        lacking = [group for group in study.groups if group not in matched]
        note = (
            f"{found}, {outcome}. It has {listed(list(owners), 4)}, and the groups are {listed(study.groups, 4)}: name "
            f"its samples like {quoted(f'{(lacking or matched)[0]}_rep1')}."
        )
    elif strays:
        note = f"Samples that match no group are left out of tests of differential genes: {listed(strays)}."
    else:
        return []
    return [about("bulk file", note)]


def _summary(study: Study, original: Original, matrix: Matrix, columns: Columns, notes: list[str]) -> Summary:
    (n_cells, n_genes), origin, layout = study.counts.shape, matrix.origin, matrix.whole.layout
    groups = Counter([] if study.labels is None else study.labels.tolist())
    titles = {role.option: columns.chosen[role.name].title for role in COLUMN_ROLES if role.name in columns.chosen}
    choices = {"layer": origin.layers} | {role.option: columns.choices(role) for role in COLUMN_ROLES}
    parts = dict.fromkeys(
        [*CELL_FILES, *(role.name for role in FILE_ROLES if not role.repeatable and role is not GENES)]
    )
    return Summary(
        genes=n_genes,
        cells=n_cells,
        nonzeros=study.counts.nnz,
        format=origin.format,
        producer=origin.producer,
        orientation=layout.orientation,
        orientation_assumed=layout.orientation_assumed,
        scale=matrix.scale,
        layer=origin.layer,
        layers=origin.layers,
        zero_share=1 - study.counts.nnz / (n_cells * n_genes),
        label_column=titles.get(LABELS.option),
        label_columns=choices[LABELS.option],
        chosen=({"layer": origin.layer} if origin.layer else {}) | titles,
        choices=choices,
        groups={group: size for group, size in sorted(groups.items()) if group},
        design=design_of(study),
        inputs=[name for name in parts if getattr(study, name) is not None],
        imputed=list(study.imputed),
        chosen_genes=original.chosen_genes and len(original.chosen_genes),
        notes=notes,
        corner=matrix.corner,
    )
