"""No-op workflows through a DBOS queue: `dbos_queue.py URL COUNT WORKERS CONCURRENCY`.

Prints how many ran in a second, from the first enqueue to the last success. Workers poll every
10 ms, and workflows are enqueued 100 to a transaction. A concurrency of 0 is no limit.
"""

import multiprocessing
import sys
import time

import sqlalchemy as sa
from dbos import DBOS, DBOSClient

ENQUEUED_TOGETHER = 100


def work(url, concurrency, ready, stop):
    DBOS(config={"name": "peer", "system_database_url": url, "log_level": "ERROR"})

    @DBOS.workflow(name="noop")
    def noop(item):
        return None

    DBOS.launch()
    DBOS.register_queue("noop", worker_concurrency=concurrency or None, polling_interval_sec=0.01)
    ready.release()
    stop.wait()
    DBOS.destroy()


def run(client, engine, count):
    def succeeded():
        with engine.connect() as connection:
            query = "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'"
            return connection.exec_driver_sql(query).scalar_one()

    goal, began = succeeded() + count, time.perf_counter()
    for first in range(0, count, ENQUEUED_TOGETHER):
        with engine.begin() as connection:
            for item in range(first, min(first + ENQUEUED_TOGETHER, count)):
                options = {"queue_name": "noop", "workflow_name": "noop"}
                client.enqueue_in_transaction(connection, options, item)
    while succeeded() < goal:
        if time.perf_counter() - began > 600:
            raise TimeoutError("the workflows did not all succeed")
        time.sleep(0.05)
    return count / (time.perf_counter() - began)


def main(url, count, workers, concurrency):
    ready, stop = multiprocessing.Semaphore(0), multiprocessing.Event()
    try:
        for _ in range(workers):
            multiprocessing.Process(target=work, args=(url, concurrency, ready, stop)).start()
            if not ready.acquire(timeout=120):
                raise TimeoutError("a worker did not start")
        client = DBOSClient(system_database_url=url)
        engine = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
        run(client, engine, 50)  # warms up
        print(run(client, engine, count))
        client.destroy()
    finally:
        stop.set()


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
