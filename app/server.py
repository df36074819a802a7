"""The web application."""

import errno
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse
from sqlalchemy.exc import InterfaceError, OperationalError
from starlette.exceptions import HTTPException

import scimc
from scimc.app import pages
from scimc.app.api import contrasts, downloads, estimates, jobs, per_sample, results, service
from scimc.app.catalogue import describe_methods
from scimc.app.guards import Guard
from scimc.app.streaming import Turns
from scimc.comparison.options import in_a_sentence
from scimc.errors import Refusal
from scimc.jobs.store import Store
from scimc.jobs.tables import Cause
from scimc.worker.broker import Broker
from scimc.worker.room import NoRoom
from scimc.worker.sweep import keep_sweeping

DESCRIPTION = """
Submit a count matrix, follow the job, and fetch the verdict, the scores and the imputed matrices.

A Job ID is the key to its job, and nothing else is needed to read, cancel or delete it. To list your jobs, send the
same `Authorization: Bearer KEY` with each request: a key that the operator gave you or, where they issue none, any
secret of your own of 16 characters or more. Every error is JSON with one sentence in `detail`.
"""


def create_app(store: Store) -> FastAPI:
    describe_methods()  # a broken plug-in stops the start, not the first visitor
    broker = Broker(store)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        stopping = threading.Event()
        keep_sweeping(store, stopping)
        broker.keep_queues_level(stopping)
        yield
        stopping.set()

    app = FastAPI(
        title="scIMC",
        version=scimc.__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own pages load scripts from other sites
        redoc_url=None,
        redirect_slashes=False,  # it would build the address from the Host header; the Guard drops the slash
    )
    app.state.store, app.state.broker, app.state.turns = store, broker, Turns(store.settings)
    app.include_router(jobs.uploads, prefix="/api")
    for resource in (jobs, estimates, contrasts, per_sample, results, downloads):
        app.include_router(resource.router, prefix="/api")
    for router in (service.router, pages.router):
        app.include_router(router)
    for error in (HTTPException, RequestValidationError, Refusal, OperationalError, InterfaceError, OSError):
        app.add_exception_handler(error, _answer_with_a_sentence)
    # Level 1 keeps up with any network. Dense matrices hardly shrink, and would only be slowed.
    app.add_middleware(GZipMiddleware, compresslevel=1, exclude_content_types=downloads.BINARY_TYPES)
    app.add_middleware(Guard, settings=store.settings)
    return app


def _answer_with_a_sentence(request: Request, error: Exception) -> Response:
    problem = _as_http_error(error)
    is_a_page = request.method == "GET" and "text/html" in request.headers.get("accept", "")
    if is_a_page:
        return pages.error_page(request, problem)
    return JSONResponse({"detail": problem.detail}, problem.status_code, problem.headers)


def _as_http_error(error: Exception) -> HTTPException:
    # FastAPI reports whatever goes wrong while it spools a form as a form that cannot be parsed.
    cause = error.__cause__ if isinstance(error, HTTPException) and error.__cause__ else error
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return HTTPException(507, "The server's disk is full. Tell whoever runs it.")
    match error:
        case HTTPException():
            return error
        case RequestValidationError():
            return HTTPException(422, in_a_sentence(error.errors()))
        case NoRoom():
            return HTTPException(413 if error.cause is Cause.QUOTA else 507, str(error))
        case Refusal():
            return HTTPException(422, str(error))
        case FileNotFoundError():
            return HTTPException(404, "This job's files are gone. It may just have been deleted.")
        case OperationalError() | InterfaceError():
            return HTTPException(503, "The database is unavailable. Try again in a moment.", {"Retry-After": "5"})
    raise error
