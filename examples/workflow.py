"""Runs `etl.yaml` with two handlers of its own, and then again from one node.

headrace up    # its worker serves `set_block`
headrace workflows import examples/etl.yaml
python examples/workflow.py
"""

import threading

from headrace import Client, Task, Worker

worker = Worker()


@worker.handler("split_words")
def split_words(task: Task) -> list[str]:
    return task.payload["input"]["text"].split()


@worker.handler("count_words")
def count_words(task: Task) -> int:
    return len(task.payload["parents"]["split"])


def main(hr: Client) -> None:
    hr.blocks.put("essay", {"words": 0})

    text = "a headrace brings the water to the wheel"
    first = hr.processes.start("etl", input={"block": "essay", "text": text})
    print("first run:", hr.processes.wait(first.process_id).status)
    print("the block:", hr.blocks.get("essay").data)

    second = hr.processes.rerun(first.process_id, from_node="count")
    hr.processes.wait(second.process_id)
    nodes = hr.processes.nodes(second.process_id).items
    print("the rerun reused:", [node.node_id for node in nodes if node.reused])


if __name__ == "__main__":
    stop = threading.Event()
    serving = threading.Thread(target=worker.run, args=(stop,))
    serving.start()
    try:
        with Client() as client:
            main(client)
    finally:
        stop.set()
        serving.join()
