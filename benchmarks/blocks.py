"""Block writes beside hand-written SQL, an event-sourcing library and a bare Kafka echo."""

from benchmarks.harness import Bench
from benchmarks.writes import Writes

PSYCOPG = "psycopg[binary]==3.3.11"


def run(bench: Bench) -> None:
    blocks, count = max(bench.size(10_000), 64), max(bench.size(30_000), 640)
    run_sql = bench.peer("sql", PSYCOPG)
    aggregates = bench.peer("aggregates", "eventsourcing[postgres]", PSYCOPG)
    echo = bench.peer("echo", "confluent-kafka")
    with bench.deployment() as deployment, deployment.client(timeout_seconds=120) as hr:
        url, ours = deployment.config.database_url, Writes(deployment, hr)
        ours.grow_to(blocks)

        def sql(work: str, callers: int, writes: int) -> float:
            return float(run_sql(url, work, callers, writes, blocks))

        best = max((4, 8, 16, 32, 64), key=lambda callers: sql("swap", callers, count // 4))
        rates = bench.compare(
            "Compare-and-swap, 1,000 in flight, until visible",
            "writes/s",
            {
                "Headrace": lambda: ours.pipelined(count),
                "psycopg": lambda: sql("swap", best, count),
                "psycopg, a commit for 250 writes": lambda: sql("batch", 4, count),
                "eventsourcing": lambda: float(aggregates(url, count // 6)),
            },
        )
        bench.figure("psycopg's best number of connections", best)
        bench.figure("times psycopg", rates["Headrace"] / rates["psycopg"], at_least=2)
        bench.figure("times eventsourcing", rates["Headrace"] / rates["eventsourcing"], at_least=8)

        rates = bench.compare(
            "Compare-and-swap, 64 callers that wait",
            "writes/s",
            {
                "Headrace": lambda: ours.waiting(count // 2, 64),
                "psycopg": lambda: sql("swap", 64, count // 2),
            },
        )
        bench.figure("times psycopg", rates["Headrace"] / rates["psycopg"], at_least=1)

        with bench.topics("flushed", "unflushed") as (requests, replies):
            kafka = bench.servers.kafka
            times = bench.compare(
                "One caller, median reply",
                "ms",
                {
                    "Headrace": lambda: ours.median_ms(count // 30),
                    "Kafka echo": lambda: float(echo(kafka, requests, replies, count // 30)),
                    "psycopg": lambda: sql("latency", 1, count // 30),
                },
            )
        bench.figure("times the echo", times["Headrace"] / times["Kafka echo"], at_most=3)

        rates = bench.compare(
            "64 callers set fields of one block",
            "writes/s",
            {
                "Headrace": lambda: ours.contended(count // 6, 64),
                "psycopg, row lock": lambda: sql("lock", 64, count // 15),
                "psycopg, retries": lambda: sql("retry", 64, count // 90),
            },
        )
        better = max(rates["psycopg, row lock"], rates["psycopg, retries"])
        bench.figure("times the better psycopg", rates["Headrace"] / better, at_least=10)
