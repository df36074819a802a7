"""A job's uploads: which a request sends or keeps, where they are stored, and the previews that hold them too."""

import filecmp
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from sqlalchemy import select

from scimc.comparison.options import name_from_file
from scimc.comparison.spec import JobSpec
from scimc.data.files import link_or_copy
from scimc.data.roles import FILE_ROLES, IMPUTED, MATRIX, FileRole
from scimc.errors import Refusal
from scimc.jobs.outputs import matrix_upload_path, upload_path
from scimc.jobs.store import Store
from scimc.jobs.tables import Job
from scimc.wording import listed, quoted
from scimc.worker.lifecycle import delete_job

COPY_BYTES = 4 * 2**20
MAX_FILE_NAME_LENGTH = 120
MAX_PATH_LENGTH = 400
KEPT_FILE = re.compile(r"(?P<role>\w+):(?P<number>\d{1,9})(?:=(?P<name>.+))?")


class Upload(NamedTuple):
    name: str  # the user's
    source: IO[bytes] | Path  # sent now, or kept from an earlier job


Uploads = dict[str, list[Upload]]  # by role; a role without a file has no entry


def stored_uploads(spec: JobSpec, job_dir: Path) -> Uploads:
    stored = {role: [Upload(name, upload_path(job_dir, role))] for role, name in spec.files.items()}
    if spec.matrices:
        stored[MATRIX.name] = [Upload(name, matrix_upload_path(job_dir, n)) for n, name in enumerate(spec.matrices)]
    if spec.imputed:
        stored[IMPUTED.name] = [Upload(name, upload_path(job_dir, n)) for n, name in enumerate(spec.imputed)]
    return stored


def gather(sent: Uploads, earlier: Uploads, keep: list[str], drop: list[str]) -> Uploads:
    """A role has its earlier files, unless any are sent, kept by number or dropped."""
    roles = {role.name: role for role in FILE_ROLES}
    for name in set(drop) - roles.keys():
        raise Refusal(f"drop: there is no file called {quoted(name)}. Choose from {listed(list(roles))}.")
    kept = [_kept(text, earlier) for text in keep]
    gathered = {}
    for name, role in roles.items():
        chosen = [upload for of, upload in kept if of == name] + sent.get(name, [])
        if len(chosen) > 1 and not role.repeatable:
            raise Refusal(f"A job takes only one file as {name}.")
        if chosen:
            gathered[name] = [upload._replace(name=_clean_name(upload.name, role)) for upload in chosen]
        elif name in earlier and name not in drop:
            gathered[name] = earlier[name]
    return gathered


def _kept(text: str, earlier: Uploads) -> tuple[str, Upload]:
    asked = KEPT_FILE.fullmatch(text)
    if not asked or not 1 <= int(asked["number"]) <= len(earlier.get(asked["role"], [])):
        raise Refusal(f"keep: {quoted(text)} names no reused file. Write FIELD:N, counting from 1, as in imputed:2.")
    upload = earlier[asked["role"]][int(asked["number"]) - 1]
    return asked["role"], upload._replace(name=asked["name"] or upload.name)


def _clean_name(sent: str, role: FileRole) -> str:
    """The counts keep their folders, which tell one sample's files from another's."""
    parts = [part for part in re.split(r"[/\\]", "".join(filter(str.isprintable, sent))) if part.strip(". ")]
    parts = [part[-MAX_FILE_NAME_LENGTH:] for part in parts] or ["unnamed"]
    if role is IMPUTED:
        return name_from_file(parts[-1])
    return "/".join(parts)[-MAX_PATH_LENGTH:] if role is MATRIX else parts[-1]


def store_uploads(uploads: Uploads, spec: JobSpec, job_dir: Path) -> None:
    for role, places in stored_uploads(spec, job_dir).items():
        for (_, source), (_, path) in zip(uploads[role], places, strict=True):
            assert isinstance(path, Path)
            if isinstance(source, Path):
                link_or_copy(source, path)
            else:
                with path.open("wb") as file:
                    shutil.copyfileobj(source, file, COPY_BYTES)


def discard_previews_of(store: Store, job: Job, *, copies: bool) -> None:
    """Those that share its stored counts; with `copies`, also those for which its owner uploaded the same again."""
    if job.is_preview:
        return
    nearby = select(Job).where(Job.is_preview, (Job.owner == job.owner) | (Job.client == job.client))
    with store.database.read() as session:
        previews = session.scalars(nearby).all()
    for preview in previews:
        with suppress(FileNotFoundError):  # it has just been deleted
            is_same = filecmp.cmp if copies and preview.owner == job.owner else Path.samefile
            if any(is_same(ours, theirs) for ours in _counts_of(store, job) for theirs in _counts_of(store, preview)):
                delete_job(store, preview.id)


def _counts_of(store: Store, job: Job) -> list[Path]:
    """The largest file only: unrelated samples can have the same list of genes."""
    uploads = stored_uploads(job.spec, store.job_dir(job)).get(MATRIX.name, [])
    paths = [upload.source for upload in uploads if isinstance(upload.source, Path)]
    return sorted(paths, key=lambda path: path.stat().st_size)[-1:]
