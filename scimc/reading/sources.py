"""What is given for each file role: a path or, from Python, an object."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from scimc.data.mapped import Room
from scimc.errors import Refusal
from scimc.reading.formats.detection import read_table
from scimc.reading.names import repeated
from scimc.reading.objects import table_of_object
from scimc.reading.options import Limits
from scimc.reading.table import Table
from scimc.reading.upload import Upload
from scimc.wording import quoted

Source: TypeAlias = Any  # a path, or an AnnData, DataFrame, array, sparse matrix, Series or sequence
Sources: TypeAlias = Mapping[str, Any]


class Named(NamedTuple):
    """One of several sources of the matrix, under the user's name for it: a file's name, or a sample's."""

    name: str
    source: Source


def as_path(source: Source) -> Path | None:
    if not isinstance(source, str | os.PathLike):
        return None
    return path.expanduser() if (path := Path(source)).parts[:1] == ("~",) else path


def named_sources(matrix: Any) -> list[Named]:
    """From one source, a list of sources or of (name, source), or a mapping of names to sources."""

    several = (
        matrix.items() if isinstance(matrix, Mapping) else matrix if isinstance(matrix, list | tuple) else [matrix]
    )
    entries = [entry if isinstance(entry, tuple) and len(entry) == 2 else (None, entry) for entry in several]
    paths = [path.absolute() for name, source in entries if name is None and (path := as_path(source))]
    if twice := repeated([str(path.resolve()) for path in paths]):
        raise Refusal(f"The matrix {quoted(Path(twice[0]).name)} is given twice.")
    folder = os.path.commonpath([path.parent for path in paths]) if paths else ""
    names = []
    for place, (name, source) in enumerate(entries, 1):
        path = as_path(source) if name is None else None
        names.append(path.absolute().relative_to(folder).as_posix() if path else str(name or f"sample{place}"))
    # Files from several folders may arrive under one name. The Nth of each name is then taken to be the Nth sample's.
    alike = set(repeated(names))
    return [
        Named(f"sample{names[:place].count(name) + 1}/{name}" if name in alike else name, entries[place][1])
        for place, name in enumerate(names)
    ]


def table_of(source: Source, upload: Upload) -> Table:
    return read_table(path, upload) if (path := as_path(source)) else table_of_object(source, upload)


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """Say which file a refusal is about."""
    try:
        yield
    except Refusal as refusal:
        refusal.args = (f"The {what} cannot be used. {refusal}",)
        raise
    except MemoryError as error:
        raise Refusal(f"The {what} cannot be used. Reading it passes the limit on memory. Send fewer cells.") from error


@dataclass(frozen=True)
class Workspace:
    """What the reading of one dataset's sources shares."""

    limits: Limits
    scratch: Path

    @contextmanager
    def opened(self, what: str, *sources: Source, results_named: tuple[str, ...] | None = None) -> Iterator[Upload]:
        """Whatever is unpacked meanwhile is deleted afterwards."""
        with blaming(what), tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            upload = Upload(self.limits, Path(scratch), results_named=results_named, room=Room(self.scratch))
            for path in filter(None, map(as_path, sources)):
                if not (path.is_file() or path.is_dir()):
                    raise Refusal(f"There is no such file: {quoted(path.name)}.")
                upload.check_upload_size(path.stat().st_size if path.is_file() else 0)
            yield upload

    def lasting_path(self, name: str) -> Path:
        """For a part of the dataset that stays on disk."""
        return Path(tempfile.mkdtemp(dir=self.scratch)) / name
