"""DAGs of empty steps on DBOS and Temporal. Each prints the seconds of its second run.

workflows.py dbos-join|dbos-chain NODES DATABASE_URL
workflows.py temporal-chain NODES PATH_OF_TEMPORAL
"""

import asyncio
import sys
import time
from datetime import timedelta


def on_dbos(shape, nodes, database_url):
    from dbos import DBOS

    DBOS(config={"name": "peer", "system_database_url": database_url, "log_level": "ERROR"})

    @DBOS.step()
    def step(number):
        return number + 1

    @DBOS.workflow()
    def chain(count):
        number = 0
        for _ in range(count):
            number = step(number)
        return number

    @DBOS.workflow()
    def join(count):
        handles = [queue.enqueue(step, 0) for _ in range(count - 1)]
        return step(sum(handle.get_result(polling_interval_sec=0.01) for handle in handles))

    DBOS.launch()
    queue = DBOS.register_queue("nodes", polling_interval_sec=0.05)  # the default is a second
    workflow = join if shape == "join" else chain
    workflow(10)
    began = time.perf_counter()
    assert workflow(nodes) == nodes
    seconds = time.perf_counter() - began
    DBOS.destroy()
    return seconds


def on_temporal(nodes, server):
    from temporalio import activity, workflow
    from temporalio.testing import WorkflowEnvironment
    from temporalio.worker import UnsandboxedWorkflowRunner, Worker

    @activity.defn
    async def step(number: int) -> int:
        return number + 1

    global Chain  # Temporal refuses a local class

    @workflow.defn
    class Chain:
        @workflow.run
        async def run(self, count: int) -> int:
            number, limit = 0, timedelta(minutes=1)
            for _ in range(count):
                number = await workflow.execute_activity(step, number, start_to_close_timeout=limit)
            return number

    async def measure():
        # Its development server keeps history in memory, which favours it.
        unthrottled = "history.transferProcessorMaxPollRPS=10000"  # 20 by default
        started = await WorkflowEnvironment.start_local(
            dev_server_existing_path=server,
            dev_server_log_level="never",
            dev_server_extra_args=["--dynamic-config-value", unthrottled],
        )
        terms = {"workflows": [Chain], "activities": [step], "task_queue": "nodes"}
        async with (
            started,
            Worker(started.client, workflow_runner=UnsandboxedWorkflowRunner(), **terms),
        ):
            await started.client.execute_workflow(Chain.run, 10, id="warm", task_queue="nodes")
            began = time.perf_counter()
            done = await started.client.execute_workflow(
                Chain.run, nodes, id="x", task_queue="nodes"
            )
            assert done == nodes
            return time.perf_counter() - began

    return asyncio.run(measure())


if __name__ == "__main__":
    (peer, shape), nodes, where = sys.argv[1].split("-"), int(sys.argv[2]), sys.argv[3]
    print(on_dbos(shape, nodes, where) if peer == "dbos" else on_temporal(nodes, where))
