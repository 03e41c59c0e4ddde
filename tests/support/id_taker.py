"""`python -m tests.support.id_taker FOLDER COUNT`: four takers of COUNT identifiers each.

Two are threads, and two are children forked with warm buffers. Each writes a file of 64-bit
integers, and stops half way until FOLDER/go exists.
"""

import os
import sys
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from headrace import Client
from tests.support.waiting import wait_until


def take(orders, flakes, folder, name, count):
    values = array("q", [flakes.next() for _ in range(1000)])
    for goal in (count // 2, count):
        while len(values) < goal:
            values.extend([orders.next() for _ in range(2500)])
            values.extend(orders.take(2500))
        (folder / f"{name}.half").touch()
        wait_until((folder / "go").exists)
    (folder / f"{name}.ids").write_bytes(values)


def main(folder, count):
    with Client(timeout_seconds=120) as hr:
        orders = hr.ids.sequence("shop", "order")
        flakes = hr.ids.sequence("shop", "order", algorithm="snowflake")
        orders.next(), flakes.next()
        children = []
        for _ in range(2):
            if not (child := os.fork()):
                take(orders, flakes, folder, os.getpid(), count)
                return
            children.append(child)
        with ThreadPoolExecutor() as pool:
            names = [f"{os.getpid()}-{thread}" for thread in range(2)]
            list(pool.map(lambda name: take(orders, flakes, folder, name, count), names))
        assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
