"""Turns an upload into a job, refusing what is over a limit before its body is stored."""

import shutil
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from email_validator import EmailNotValidError, validate_email
from fastapi import HTTPException, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import Field, ValidationError, create_model, model_validator
from sqlalchemy.exc import IntegrityError
from starlette.datastructures import UploadFile as ParsedFile
from starlette.types import Message

from scimc.app.callers import Caller, identify
from scimc.app.dependencies import find_job
from scimc.app.quotas import admit, upload_allowance
from scimc.app.uploads import Upload, Uploads, gather, store_uploads, stored_uploads
from scimc.comparison.contrasts import ContrastChoice
from scimc.comparison.options import JobOptions, Text, files_concerned, in_a_sentence
from scimc.comparison.spec import JobSpec, check_simulation
from scimc.data.roles import FILE_ROLES, IMPUTED, MATRIX, FileRole
from scimc.errors import Refusal
from scimc.jobs.outputs import JobOutputs
from scimc.jobs.store import Store
from scimc.jobs.tables import Job
from scimc.simulation.recipe import PRESETS, Simulation
from scimc.worker.lifecycle import create_job, new_job_dir


def _file_field(role: FileRole) -> Any:
    if role.repeatable:
        return list[UploadFile], Field([], description=f"{role.description} Repeatable; each is named by its file.")
    return UploadFile | None, Field(None, description=role.description)


FileFields: Any = create_model("FileFields", **{role.name: _file_field(role) for role in FILE_ROLES})


class JobForm(JobOptions, FileFields):
    email: Annotated[str, Field(max_length=254)] | None = Field(None, description="Gets the link when the job ends.")
    simulate: list[Text] = Field(
        [], description="Simulate the matrix: `default`, a preset scimc-1 to scimc-6, or NAME=VALUE; repeatable."
    )
    reuse: Text | None = Field(
        None,
        description="The ID of a preview or job whose data to use, but for files that are sent anew. "
        "A job reads them as they were read there, unless an option says otherwise.",
    )
    drop: list[Text] = Field([], description="The reused files to leave out, such as labels; repeatable.")
    keep: list[Text] = Field(
        [],
        description="One reused file of several, to go before any that are sent: FIELD:N, counted from 1, "
        "or FIELD:N=NAME to rename it; repeatable. That field's other reused files are left out.",
    )
    request_id: Annotated[str, Field(min_length=16, max_length=200)] | None = Field(
        None,
        description="A random text. A request that repeats it, with the same API key or cookie, "
        "gets the first one's job and makes no second.",
    )

    @property
    def sent(self) -> Uploads:
        uploads = {}
        for role in FILE_ROLES:
            if given := getattr(self, role.name):
                files = given if role.repeatable else [given]
                uploads[role.name] = [Upload(file.filename or "", file.file) for file in files]
        return uploads

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """Browsers send the fields that were left empty, too."""

        def is_blank(value: Any) -> bool:
            return value == "" or (isinstance(value, ParsedFile) and not value.filename and not value.size)

        if not isinstance(fields, dict):
            return fields
        kept = {k: [item for item in v if not is_blank(item)] if isinstance(v, list) else v for k, v in fields.items()}
        for name in kept.keys() & {"no-verdict", "verdict-only"}:
            kept[name.replace("-", "_")] = kept.pop(name)
        return {name: value for name, value in kept.items() if value != [] and not is_blank(value)}


class UploadRoute(APIRoute):
    """FastAPI stores a whole form before any dependency runs, so the limits are applied around it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_within_allowance(request: Request) -> Response:
            store = request.app.state.store
            allowance = await run_in_threadpool(upload_allowance, store, identify(store, request))
            refusal, received = HTTPException(allowance.status, allowance.message), 0
            if int(request.headers.get("content-length", 0)) > allowance.n_bytes:
                raise refusal

            async def receive() -> Message:
                nonlocal received
                message = await request.receive()
                received += len(message.get("body", b""))
                if received > allowance.n_bytes:
                    raise refusal
                return message

            return await handle(Request(request.scope, receive))

        return handle_within_allowance


def submit(store: Store, form: JobForm, caller: Caller, *, preview: bool) -> Job:
    if not form.request_id:
        return _create(store, form, caller, None, preview=preview)
    request = f"request {caller.owner} {preview} {form.request_id}"
    return only_once(store, request, partial(_create, store, form, caller, preview=preview))


def only_once(store: Store, request: str, create: Callable[[str], Job]) -> Job:
    """The job of this request, which is secret and gives the Job ID. `create` makes it if there is none."""
    job_id = store.pseudonym(request)
    with suppress(HTTPException):
        return find_job(store, job_id)
    try:
        return create(job_id)
    except IntegrityError:  # its twin arrived at the same moment
        return find_job(store, job_id)


def start_job(
    store: Store,
    spec: JobSpec,
    uploads: Uploads,
    caller: Caller,
    job_id: str | None,
    *,
    already_read: Path | None,
    email: str | None = None,
) -> Job:
    staged = new_job_dir(store)
    try:
        store_uploads(uploads, spec, staged)
        admission = partial(admit, store)
        return create_job(
            store, spec, staged, caller, email=email, already_read=already_read, admit=admission, job_id=job_id
        )
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _create(store: Store, form: JobForm, caller: Caller, job_id: str | None, *, preview: bool) -> Job:
    earlier = store.outputs(find_job(store, form.reuse)) if form.reuse else None
    reused = stored_uploads(earlier.spec, earlier.job_dir) if earlier else {}
    uploads = gather(form.sent, reused, form.keep, form.drop)
    changed = {role for role in uploads | reused if uploads.get(role) != reused.get(role)}
    simulation = _simulation(form.simulate) if form.simulate else None
    if earlier and not uploads:
        simulation = simulation or earlier.spec.simulation
    if simulation:
        check_simulation(simulation, store.settings.limits)
        if uploads:
            raise Refusal("A job either simulates its data or takes files, not both.")
    elif MATRIX.name not in uploads:
        raise Refusal("Choose a count matrix.")

    if earlier and not preview:
        form = _read_as_before(form, earlier.spec, changed)
    spec = _spec(form, uploads, simulation)
    if preview:
        no_pairs = dict.fromkeys(ContrastChoice.model_fields)
        spec = spec.model_copy(update={"methods": {}, "clusters": None, "per_sample": False, "analyses": ()} | no_pairs)
    email = None if preview else _address(store, form.email)
    already_read = _reusable_reading(spec, earlier) if earlier and not changed else None
    return start_job(store, spec, uploads, caller, job_id, already_read=already_read, email=email)


def _read_as_before(form: JobForm, earlier: JobSpec, changed: set[str]) -> JobForm:
    """A job runs on what was previewed: what was overruled about a file comes with the file."""
    overruled = earlier.reading.model_dump(exclude_defaults=True)
    inherited = {option: value for option, value in overruled.items() if changed.isdisjoint(files_concerned(option))}
    return form.model_copy(update=inherited | form.reading.model_dump(exclude_defaults=True))


def _spec(form: JobForm, uploads: Uploads, simulation: Simulation | None) -> JobSpec:
    names = {role: [upload.name for upload in files] for role, files in uploads.items()}
    matrices, imputed = names.pop(MATRIX.name, []), names.pop(IMPUTED.name, [])
    return form.to_spec({role: name for role, (name,) in names.items()}, imputed, simulation, matrices=matrices)


def _reusable_reading(spec: JobSpec, earlier: JobOutputs) -> Path | None:
    what_was_read = attrgetter("reading", "imputed", "simulation")
    if not earlier.summary or what_was_read(spec) != what_was_read(earlier.spec):
        return None
    spec.check_against(earlier.summary)
    return None if spec.simulation else earlier.study_dir


def _simulation(words: list[str]) -> Simulation:
    fields: dict[str, Any] = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if has_value:
            fields[name] = value
        elif word in PRESETS:
            fields = PRESETS[word].model_dump(exclude_unset=True) | fields
        elif word != "default":
            raise Refusal(f"There is no simulation called {word!r}. Choose from: default, {', '.join(PRESETS)}.")
    try:
        return Simulation(**fields)
    except ValidationError as error:
        raise Refusal(in_a_sentence(error)) from None


def _address(store: Store, typed: str | None) -> str | None:
    if not typed:
        return None
    if not store.settings.smtp_host:
        raise Refusal("This server sends no mail. Leave the address out, and keep the job's link.")
    try:
        checked = validate_email(typed.strip(), allow_smtputf8=False, test_environment=True)
    except EmailNotValidError as error:
        raise Refusal(f"The e-mail address cannot be used. {error}") from None
    return checked.ascii_email
