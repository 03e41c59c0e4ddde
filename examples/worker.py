"""A worker with a plain and an async handler.

headrace worker examples.worker:worker
"""

import asyncio

from headrace import Task, TaskError, Worker

worker = Worker()


@worker.handler("count-words")
def count_words(task: Task) -> dict[str, int]:
    if not isinstance(task.payload, str):
        raise TaskError("an item must be text", retryable=False)
    return {"words": len(task.payload.split())}


@worker.handler("render", concurrency=100, timeout_seconds=60)
async def render(task: Task) -> dict[str, str]:
    await asyncio.sleep(0.2)  # a call to a provider, which would get `task.idempotency_key`
    return {"file": f"{task.batch_id}/{task.index}.mp4"}
