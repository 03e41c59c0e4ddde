"""Faust's own Table and `exactly_once`: `faust_table.py KAFKA INPUT OUTPUT COUNT`.

Prints commands a second, not counting the wait for its last commit.
"""

import asyncio
import os
import sys
import tempfile
import time

import faust

kafka, source, sink, count = *sys.argv[1:4], int(sys.argv[4])


async def main(state):
    app = faust.App(
        source,
        broker=f"kafka://{kafka}",
        processing_guarantee="exactly_once",
        topic_partitions=4,
        datadir=state,
        web_enabled=False,
        stream_recovery_delay=0,
    )
    blocks, events = app.Table("blocks"), app.topic(sink)

    @app.agent(app.topic(source, key_type=bytes))
    async def decide(commands):
        decided, began = 0, None
        async for key, command in commands.items():
            began = began or time.monotonic()
            version = blocks.get(key.decode(), {"version": 0})["version"]
            assert version == command["expected_version"]
            block = blocks[key.decode()] = {"version": version + 1, "data": command["data"]}
            await events.send(key=key, value=block)
            if (decided := decided + 1) == count:
                print(count / (time.monotonic() - began), flush=True)
                os._exit(0)

    await app.start()
    await asyncio.sleep(300)
    os._exit(1)


with tempfile.TemporaryDirectory() as state:
    asyncio.run(main(state))
