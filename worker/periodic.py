"""Work that goes on in the background."""

import logging
import threading
from collections.abc import Callable

from sqlalchemy.exc import DBAPIError

log = logging.getLogger(__name__)


def repeat(action: Callable[[], None], seconds: float, stopping: threading.Event) -> threading.Thread:
    """Do this in the background until told to stop, whatever goes wrong meanwhile."""

    def loop() -> None:
        while not stopping.wait(seconds):
            try:
                action()
            except DBAPIError as error:
                log.warning("the database is unavailable", extra={"cause": type(error.orig).__name__})
            except Exception:
                log.exception("a background task failed")

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    return thread
