"""One of a user's files while it is being read: its bytes, its text, and what it may cost."""

import errno
import io
import itertools
import os
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import psutil
from xopen import xopen

from scimc.arrays import Progress, no_progress
from scimc.data.mapped import Room
from scimc.errors import Refusal
from scimc.quantities import size_in_words
from scimc.reading.options import Limits
from scimc.wording import quoted

CHUNK_BYTES = 1 << 20
ENCODING_SAMPLE_BYTES = 16 << 20
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
MAX_LINE_CHARACTERS = 64 << 20
MAX_BARCODES = 20_000_000  # the longest of 10x's lists has 7.4 million
MAX_FEATURES = 2_000_000
BYTES_A_NAME = 64
DAMAGED = "It is damaged or incomplete. Download or export it again."


class NoMatrix(Refusal):
    """A file, sheet or member that may be sound, but is not a table of numbers."""


class NotText(Refusal):
    def __init__(
        self,
        message: str = "It is damaged, or in no format that can be read here. Send delimited text (as UTF-8), xlsx, "
        "a pipeline's folder, a 10x .h5, h5ad, h5mu, zarr, loom or rds.",
    ) -> None:
        super().__init__(message)


@dataclass
class Upload:
    limits: Limits
    scratch: Path
    layer: str | None = None  # the user's choice
    results_named: tuple[str, ...] | None = None  # set for a matrix that is not expected to hold counts
    to_disk: bool = False  # set for a matrix that is expected to be dense
    room: Room | None = None  # for sparse values that do not fit the memory; it outlasts the scratch
    progress: Progress = no_progress
    _unpacked: dict[Path, int] = field(default_factory=dict)
    unpacked_bytes: int = 0
    _scratch_numbers: Iterator[int] = field(default_factory=itertools.count)

    def check_upload_size(self, n_bytes: int) -> None:
        if n_bytes > (limit := self.limits.max_upload_bytes):
            raise Refusal(
                f"It has {size_in_words(n_bytes)}, and the limit for an upload is {size_in_words(limit)}. "
                "Compress it, or send it in a sparse format such as h5ad."
            )

    def check_unpacked_size(self, n_bytes: int) -> None:
        if n_bytes > self.limits.max_unpacked_bytes:
            raise Refusal(
                f"It unpacks to more than the limit of {size_in_words(self.limits.max_unpacked_bytes)}. "
                "Send fewer cells, or a sparse format such as h5ad."
            )

    def check_shape(self, cells: int, genes: int) -> None:
        for count, limit, noun in ((cells, self.limits.max_cells, "cells"), (genes, self.limits.max_genes, "genes")):
            if count > limit:
                raise Refusal(f"It has {count:,} {noun}, and the limit is {limit:,} {noun}. Filter it first.")

    @property
    def max_barcodes(self) -> int:
        return max(MAX_BARCODES, self.limits.max_cells, self.limits.max_genes)

    def check_raw_shape(self, rows: int, columns: int) -> None:
        """For a matrix either way round, whose empty droplets and peaks do not yet count towards the limits."""
        cells, genes = self.limits.max_cells, self.limits.max_genes
        if max(rows, columns) > self.max_barcodes or min(rows, columns) > max(MAX_FEATURES, min(cells, genes)):
            raise Refusal(
                f"It has at least {rows:,} rows and {columns:,} columns, and the limit is {cells:,} cells, among "
                f"{self.max_barcodes:,} barcodes, and {genes:,} genes. Filter it first."
            )
        check_memory(BYTES_A_NAME * (rows + columns))

    def check_array(self, n_bytes: int) -> None:
        """Call before making an array whose size the file merely claims."""
        self.check_unpacked_size(n_bytes)
        check_memory(n_bytes)

    def check_zip(self, entries: list[zipfile.ZipInfo]) -> None:
        self.check_unpacked_size(self.unpacked_bytes + sum(entry.file_size for entry in entries))
        if any(entry.flag_bits & 1 for entry in entries):
            raise Refusal("It is protected by a password. Send it without one.")
        # zipfile unpacks the rarer methods without a bound, or not at all.
        if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
            raise Refusal("It is damaged, or zipped by another method than Deflate. Zip it again, or use gzip.")

    def scratch_path(self) -> Path:
        return self.scratch / str(next(self._scratch_numbers))

    def unpack(self, stream: IO[bytes]) -> Path:
        """Copy a stream to a scratch file, whose name owes nothing to the upload."""
        path = self.scratch_path()
        with path.open("wb") as file:
            shutil.copyfileobj(_Metered(stream, self), file, CHUNK_BYTES)
            self._unpacked[path] = file.tell()
        self.unpacked_bytes += self._unpacked[path]
        return path

    def release(self, path: Path) -> None:
        """Stop counting a scratch file whose content is about to be counted in its place."""
        self.unpacked_bytes -= self._unpacked.pop(path, 0)

    @contextmanager
    def bytes_of(self, path: Path, buffer_bytes: int = 1 << 16) -> Iterator[io.BufferedReader]:
        """The file's content, decompressed if need be."""
        # Opened by descriptor, since xopen would believe a name's extension over the content.
        with (
            path.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as file,
            xopen(file, "rb", threads=0) as stream,
        ):
            yield io.BufferedReader(_Metered(stream, self, -self._unpacked.get(path, 0), file), buffer_bytes)

    @contextmanager
    def lines_of(self, path: Path) -> Iterator[Iterator[str]]:
        """The file's lines, without their ends."""
        with self.bytes_of(path, ENCODING_SAMPLE_BYTES) as stream:
            # Tables are not prose, so no encoding is ruled out for giving too much punctuation.
            text = charset_normalizer.from_bytes(stream.peek(), cp_isolation=ENCODINGS, threshold=100).best()
            if text is None:
                raise NotText
            decoded = io.TextIOWrapper(stream, text.encoding)
            decoded._CHUNK_SIZE = 1 << 17  # type: ignore[attr-defined]  # each read is metered, so they should be few
            yield _lines(decoded)


def check_memory(n_bytes: int) -> None:
    if n_bytes > psutil.virtual_memory().available:
        raise Refusal(f"Reading it would take {size_in_words(n_bytes)}, past the limit of this machine's free memory.")


@contextmanager
def damage_refused() -> Iterator[None]:
    """Around other libraries' parsers, which meet a damaged file with exceptions of every kind."""
    try:
        yield
    except (Refusal, MemoryError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise Refusal(DAMAGED) from error


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Say which of an upload's files, sheets or objects a refusal is about."""
    try:
        yield
    except Refusal as refusal:
        refusal.args = (f"In {quoted(name)}: {refusal}",) if name else refusal.args
        raise


class _Metered(io.RawIOBase):
    """A stream that stops at the limit on unpacked bytes, and reports how far through `file` it is."""

    def __init__(self, stream: IO[bytes], upload: Upload, head_start: int = 0, file: IO[bytes] | None = None) -> None:
        self.stream, self.upload, self.file = stream, upload, file
        self.n_bytes = upload.unpacked_bytes + head_start

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with damage_refused():
            chunk = self.stream.read(len(buffer))
        buffer[: len(chunk)] = chunk
        self.n_bytes += len(chunk)
        self.upload.check_unpacked_size(self.n_bytes)
        if self.file and self.n_bytes > ENCODING_SAMPLE_BYTES and self.n_bytes % ENCODING_SAMPLE_BYTES < len(chunk):
            self.upload.progress(self.file.tell() / os.fstat(self.file.fileno()).st_size)
        return len(chunk)


def _lines(text: IO[str]) -> Iterator[str]:
    try:
        while line := text.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise Refusal(f"A line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters.")
            if "\0" in line:  # what an interrupted download leaves
                raise NotText
            yield line.rstrip("\n").removeprefix("\ufeff")
    except UnicodeError as error:
        raise NotText from error
