"""A Celery worker that runs until it is told to stop."""

import logging
import threading

from celery import signals

from scimc.jobs.store import Store
from scimc.jobs.tables import Queue
from worker.broker import WAKE_TASK, Broker
from worker.pool import Pool
from worker.sweep import repeat

PRUNE_SECONDS = 60

log = logging.getLogger(__name__)


def serve_queues(store: Store, queues: list[Queue] | None) -> None:
    broker = Broker(store)
    pool = Pool(store, queues, on_new_work=broker.announce_work)

    @broker.celery.task(name=WAKE_TASK)
    def wake() -> None:
        pool.wake()

    # Any receiver of this signal keeps Celery from replacing our logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    consumer = broker.celery.Worker(
        queues=[queue.value for queue in pool.queues],
        pool_cls="solo",
        concurrency=1,
        quiet=True,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    repeat(broker.prune, PRUNE_SECONDS, threading.Event())
    pool.start()
    log.info("worker ready", extra={"queues": ",".join(pool.queues)})
    try:
        consumer.start()
    finally:
        pool.stop()
