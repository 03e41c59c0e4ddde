"""Writes this release's folder: `python -m tests.formats.write`. Run it just before a release."""

import json
import shutil
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from headrace.operations.backups.backup import back_up
from headrace.operations.backups.restore import restore
from headrace_log.topics import Topic, describe_log
from headrace_projections.domains import built_in
from headrace_projections.replay import replay
from tests.formats.kept import KeptLog, view_rows
from tests.support import story
from tests.support.deployment import Deployment
from tests.support.receiver import Receiver
from tests.support.servers import servers
from tests.support.wire import Wire


def write_backup(deployment, folder):
    worker, (processor, _) = deployment.start("worker"), deployment.start_all()
    with deployment.client(workspace="acme") as hr, Receiver().listen() as receiver:
        story.tell(hr, receiver.url)
    assert (worker.stop(), processor.stop()) == (0, 0)
    back_up(deployment.config, folder / "backup")
    replay(deployment.config, built_in())
    (folder / "rows.json").write_text(json.dumps(view_rows(deployment), indent=1) + "\n")


def write_log(deployment, folder):
    """A restored log has a snapshot from its first owner on, however small it is."""
    restore(deployment.config, folder / "backup")
    deployment.log = describe_log(deployment.config)
    processor = deployment.start("processor")
    with deployment.client(workspace="acme", timeout_seconds=120) as hr:
        hr.blocks.set("list", "after", "the snapshot", idempotency_key="kept")
        hr.wallets.top_up(1, reference="after the snapshot")
        wire = Wire(deployment)
        wire.ask(b"acme\0block\0list", b"a dead letter")
    assert processor.stop() == 0
    count = deployment.log.partitions
    topics = [{topic: wire.records(topic, [p]) for topic in Topic} for p in range(count)]
    KeptLog(deployment.log.id, topics).save(folder)


def main():
    folder = Path(__file__).parent / version("headrace")
    shutil.rmtree(folder, ignore_errors=True)
    with servers() as started, TemporaryDirectory() as scratch:
        with closing(Deployment(started, Path(mkdtemp(dir=scratch)))) as deployment:
            write_backup(deployment, folder)
        with closing(Deployment(started, Path(mkdtemp(dir=scratch)), setup=False)) as deployment:
            write_log(deployment, folder)


if __name__ == "__main__":
    main()
