"""The fold passes a real log, and names each rule that a tampered one breaks."""

import pytest
from msgspec.structs import replace

from headrace.operations.backups import files
from headrace.operations.verification.findings import Findings
from headrace.operations.verification.fold import Fold
from headrace_log.scanner import Stored
from headrace_schemas import codec
from headrace_streams.runtime.store import RocksStore
from tests.formats.kept import RELEASES

BACKUP = RELEASES[-1] / "backup"


def found(folder, tamper):
    """`tamper` gives the events that take each one's place. They are numbered afresh."""
    partitions, findings = files.open_backup(BACKUP).events, Findings(100)
    fold = Fold(RocksStore(folder, 32), len(partitions), findings)
    for partition, file in enumerate(partitions):
        events = [
            e for r in files.read_file(BACKUP, file) for e in tamper(codec.decode(r["value"]))
        ]
        records = [
            Stored(n, 0, b"", codec.encode_event(replace(event, number=n)), ())
            for n, event in enumerate(events, 1)
        ]
        assert list(fold.partition(partition, records, len(records))) == [len(records)]
    return [f"{it.fault}: {it.where}: {it.detail}" for it in findings.differences]


def twice(event):
    return [event, replace(event, sequence=event.sequence + 1)]


def changed(**fields):
    return lambda event: [replace(event, body=replace(event.body, **fields))]


def test_a_true_log_has_no_fault(tmp_path):
    assert found(tmp_path, lambda event: [event]) == []


@pytest.mark.parametrize(
    ("type", "tamper", "fault", "detail"),
    [
        ("CreditsGranted", lambda event: [], "order: wallet", "follows the entity's event 0"),
        ("CreditsGranted", twice, "credits: wallet", "grants the reference 'story' again"),
        ("CreditsGranted", changed(amount=1), "credits: wallet", "not [1, 1, 0, 0]"),
        ("CreditsFrozen", twice, "credits: wallet", "pays for the request 'open' again"),
        ("BatchSettled", twice, "credits: wallet", "for which nothing is frozen"),
        ("BatchSettled", changed(charged_credits=1), "credits: wallet", "charges 1 and refunds"),
        ("BlockUpdated", changed(version=7), "order: block", "makes version 7 after version 0"),
        ("BlockUpdated", lambda event: [], "state: block", "cannot be applied"),
        ("BlockDeleted", lambda e: [replace(e, time_us=1)], "order: block", "is earlier than"),
        ("IdRangeGranted", twice, "identifiers: sequence", "were free"),
        ("WorkerIdLeased", twice, "identifiers: worker_ids", "its last holder may use up to"),
        ("LeaseGranted", twice, "identifiers: lease 'deploy'", "grants the token"),
    ],
)
def test_a_broken_rule_is_named(tmp_path, type, tamper, fault, detail):
    lines = found(tmp_path, lambda event: tamper(event) if event.type == type else [event])
    assert any(line.startswith(fault) and detail in line for line in lines), lines
