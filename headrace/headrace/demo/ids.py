"""Identifiers from memory, and where each came from."""

from concurrent.futures import ThreadPoolExecutor

from rich.console import Console

from headrace import Client


def show(hr: Client, console: Console) -> None:
    console.rule("Identifiers: from memory, and never twice")
    orders = hr.ids.sequence("shop", "order-id")
    first = orders.next()
    console.print(f"The first order id is {first}.")
    with ThreadPoolExecutor(4) as threads:
        taken = [value for part in threads.map(orders.take, [50_000] * 4) for value in part]
    console.print(f"Four threads took {len(taken):,} more; {len(set(taken)):,} are distinct.")
    abroad = hr.ids.sequence("shop", "order-id", datacenter=3).next()
    console.print(f"Data centre 3 has a range of its own: {abroad}.")

    snowflake = hr.ids.sequence("shop", "event-id", algorithm="snowflake").next()
    parts = hr.ids.decode(snowflake)
    console.print(f"The Snowflake {snowflake} is from worker {parts.worker} at {parts.time:%X}.")
    for value in (first, snowflake):
        grant = hr.ids.trace(value)[0]
        granted = f"{value} was granted to {grant.holder} at {grant.granted_at:%X} UTC."
        console.print(granted, style="green")
