"""Pays for a batch, runs it on a worker in this process, and prints the bill.

Run it twice: the second run finds the same batch, and pays nothing.

    headrace up --detach
    python examples/paid_batch.py
"""

import threading

from headrace import Client, Task, TaskError, Worker

worker = Worker(workspace="studio")


@worker.handler("thumbnail")
def thumbnail(task: Task) -> dict[str, str]:
    name, _, suffix = task.payload["file"].rpartition(".")
    if suffix not in ("png", "jpg"):
        raise TaskError(f"cannot read .{suffix} files", retryable=False)
    return {"thumbnail": f"{name}-small.{suffix}"}


def main() -> None:
    items = [{"file": name} for name in ("cat.png", "dog.jpg", "notes.txt")]
    with Client(workspace="studio") as hr:
        hr.wallets.top_up(100, reference="invoice-1")
        accepted = hr.batches.submit(items, kind="thumbnail", request_id="order-1")
        print("found" if accepted.idempotent_replay else "opened", accepted.batch_id)

        batch = hr.batches.wait(accepted.batch_id, timeout_seconds=60)
        for task in hr.batches.tasks(batch.batch_id).items:
            print(task.payload["file"], task.status, task.error or task.result)
        print(f"{batch.status}: {batch.charged_credits} charged, {batch.refunded_credits} refunded")
        print(hr.wallets.get())


if __name__ == "__main__":
    stop = threading.Event()
    threading.Thread(target=worker.run, args=(stop,)).start()
    try:
        main()
    finally:
        stop.set()
