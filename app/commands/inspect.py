import argparse
import json
import math
from typing import Any

from rich.table import Table

from scimc.app.commands.arguments import (
    absolute_path,
    add_fields,
    add_files,
    given_paths,
    given_sources,
    parse_fields,
    reading_options,
)
from scimc.app.commands.settings import command_settings
from scimc.app.commands.terminal import check_output, console, printable, progress_bar, scratch_folder, write_file
from scimc.data.roles import FILE_ROLES, IMPUTED
from scimc.data.study import Study
from scimc.data.summary import Summary
from scimc.export.csv_matrix import as_read_csv_chunks, preprocessed_csv_chunks
from scimc.quantities import number_in_full
from scimc.reading.options import ReadOptions
from scimc.reading.reader import read_dataset
from scimc.reading.understood import design_table, facts_about

ROLES = [role.name for role in FILE_ROLES if role is not IMPUTED]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_files(parser, ROLES)
    add_fields(parser, ReadOptions, reading_options(ROLES))
    parser.add_argument("--json", action="store_true", help="Print JSON, with each cell's label and time.")
    parser.add_argument(
        "-o",
        "--output",
        type=absolute_path,
        metavar="CSV",
        help="Write the genes and cells that are analysed, with their values as read.",
    )
    parser.add_argument(
        "--preprocessed", type=absolute_path, metavar="CSV", help="Write them filtered, depth-normalised and logged."
    )


def run(arguments: argparse.Namespace) -> None:
    sources, reading = given_sources(arguments), parse_fields(arguments, ReadOptions)
    writers = {arguments.output: as_read_csv_chunks, arguments.preprocessed: preprocessed_csv_chunks}
    writers.pop(None, None)
    for path in writers:
        check_output(path, (".csv", ".csv.gz"), given_paths(sources))
    with scratch_folder() as scratch:
        with progress_bar("Reading") as progress:
            dataset = read_dataset(sources, reading, command_settings().limits, scratch, progress)
        for path, chunks in writers.items():
            write_file(path, chunks(dataset, compress=path.suffix.lower() == ".gz"))
    if arguments.json:
        print(json.dumps(dataset.summary.model_dump(mode="json") | _by_cell(dataset.study), indent=2))
    else:
        _print_summary(dataset.summary)


def _by_cell(study: Study) -> dict[str, Any]:
    labels = times = None
    if study.labels is not None:
        labels = {cell: label for cell, label in zip(study.cells, study.labels.tolist(), strict=True) if label}
    if study.times is not None:
        times = {
            cell: time for cell, time in zip(study.cells, study.times.tolist(), strict=True) if not math.isnan(time)
        }
    return {"labels": labels, "times": times}


def _print_summary(summary: Summary) -> None:
    corner = [
        [gene, *map(number_in_full, values)]
        for gene, values in zip(summary.corner.genes, summary.corner.values, strict=True)
    ]
    parts: list[Table | str] = [_table([], [list(fact) for fact in facts_about(summary).items()]), ""]
    parts += [_table(["", *summary.corner.cells], corner), ""]
    if summary.design:
        parts += [_table(*design_table(summary)), "", *map(printable, summary.design.remarks)]
    console().print(*parts, *map(printable, summary.notes), sep="\n")


def _table(header: list[str], rows: list[list[str]]) -> Table:
    table = Table(*map(printable, header), box=None, show_header=bool(header), pad_edge=False)
    for row in rows:
        table.add_row(*map(printable, row))
    return table
