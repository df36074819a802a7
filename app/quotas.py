"""Limits on what one client may queue, store and have mailed."""

from typing import NamedTuple

from fastapi import HTTPException
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scimc.app.callers import CHALLENGE, Caller
from scimc.comparison.spec import Kind
from scimc.jobs.settings import Settings
from scimc.jobs.store import Store
from scimc.jobs.tables import Job, MailRequest, Status
from scimc.quantities import size_in_words
from scimc.wording import counted

RETRY_LATER = {"Retry-After": "60"}


class Allowance(NamedTuple):
    """How large a request may be, and the answer to one that is larger."""

    n_bytes: int
    status: int
    message: str


def check_key(settings: Settings, caller: Caller) -> None:
    if settings.require_api_key and not caller.has_issued_key:
        raise HTTPException(401, "This server takes jobs only with an API key. Ask whoever runs it.", CHALLENGE)


def upload_allowance(store: Store, caller: Caller) -> Allowance:
    settings = store.settings
    check_key(settings, caller)
    with store.database.read() as session:
        _check_queue(settings, session, caller.client)
        storage = _storage_left(store, session, caller.client)
        # An upload is on disk twice for a moment: spooled, and in its job's folder.
        disk = store.disk_left(session) // 2
    limit = size_in_words(settings.max_upload_bytes)
    return min(
        Allowance(settings.max_upload_bytes, 413, f"The upload is over the limit of {limit}. Try compressing it."),
        Allowance(disk, 507, "The server's disk is too full for this upload. Tell whoever runs it."),
        storage,
    )


def admit(store: Store, session: Session, job: Job) -> None:
    """The binding check: several uploads may have passed the first one together."""
    store.database.take_turn(session, job.client)
    _check_queue(store.settings, session, job.client)
    storage = _storage_left(store, session, job.client)
    if storage.n_bytes < (0 if job in session else job.stored_bytes):
        raise HTTPException(storage.status, storage.message)
    if not job.email or job.ends_quietly or (job in session and _mail_is_still_owed(job)):
        return
    if refusal := _count_mail(store, session, job.email, job.client):
        if job not in session:
            raise HTTPException(429, f"{refusal} Submit the job without an address.")
        job.email = None  # added methods run all the same, and the job's page says that no mail will come


def _mail_is_still_owed(job: Job) -> bool:
    """The last one that was counted has not gone out."""
    mails = [step for step in job.steps if step.kind is Kind.MAIL]
    return not mails or mails[-1].state.is_open or job.ended_as is Status.CANCELLED


def _check_queue(settings: Settings, session: Session, client: str) -> None:
    unfinished = session.scalar(select(func.count()).where(Job.client == client, Job.ended_as.is_(None))) or 0
    if unfinished >= settings.max_queued_jobs:
        limit = counted(settings.max_queued_jobs, "unfinished job")
        raise HTTPException(429, f"You are at the limit of {limit}. Wait for one, or cancel one.", RETRY_LATER)


def _storage_left(store: Store, session: Session, client: str) -> Allowance:
    limit = size_in_words(store.settings.max_stored_bytes)
    message = f"This would take you over the storage limit of {limit}. Delete jobs that you no longer need."
    return Allowance(store.storage_left(session, client), 413, message)


def _count_mail(store: Store, session: Session, address: str, client: str) -> str | None:
    """The limit that is reached, if one is."""
    name, _, domain = address.lower().rpartition("@")
    # Many providers deliver a.b+c@ to ab@.
    recipient = store.pseudonym(f"{name.partition('+')[0].replace('.', '')}@{domain}")
    for whose, limit, words in (
        (MailRequest.recipient == recipient, store.settings.max_mails_per_address, "to one address"),
        (MailRequest.client == client, store.settings.max_mails_per_client, "for one client"),
    ):
        if (session.scalar(select(func.count()).where(whose)) or 0) >= limit:
            return f"The limit is {counted(limit, 'e-mail')} a day {words}."
    session.add(MailRequest(recipient=recipient, client=client))
    return None
