"""The handlers of a worker that has no app."""

import logging

from headrace_workers import nodes, webhooks
from headrace_workers.worker import Worker

logger = logging.getLogger("headrace.worker")


def register(worker: Worker, *, allow_code: bool, sign_webhooks: bool) -> None:
    if sign_webhooks:
        webhooks.register(worker)
    else:
        logger.warning("this worker sends no webhooks, since HEADRACE_MASTER_KEY is not set")
    nodes.register(worker, allow_code)
