"""How benchmarks print: as Markdown tables, ready for the docs."""

from collections.abc import Iterable, Sequence

# What is measured, the target, the figure found, and whether that meets the target.
Target = tuple[str, str, str, bool]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row is printed as it comes, so a generator shows its progress."""
    print(_line(header), "|---" * len(header) + "|", sep="\n")
    for row in rows:
        print(_line(row), flush=True)
    print()


def print_targets(rows: Iterable[Target]) -> None:
    marked = ((what, target, measured, "yes" if met else "**no**") for what, target, measured, met in rows)
    print_table(("What", "Target", "Measured", "Met"), marked)


def _line(cells: Iterable[object]) -> str:
    return f"| {' | '.join(map(str, cells))} |"
