import json

import pytest

from headrace import Refused
from headrace_log.partitioning import partition_of
from headrace_log.topics import Topic
from headrace_schemas import codec
from headrace_schemas.wallets import TopUp, wallet_key
from tests.support.wire import Wire


def mine(hr, limit):
    """The workspace's letters, through pages that all workspaces share."""
    letters, cursor = [], None
    while True:
        page = hr.dead_letters.list(limit=limit, cursor=cursor)
        letters += [letter for letter in page.items if letter.key.startswith(hr.workspace)]
        if (cursor := page.next_cursor) is None:
            return letters


def test_a_command_on_the_wrong_partition_is_listed_shown_and_sent_again(deployment, hr):
    key, wire = wallet_key(hr.workspace).encode(), Wire(deployment)
    wrong = (partition_of(key, wire.partitions) + 1) % wire.partitions
    wire.ask(key, codec.encode_command(TopUp(7, "[red]inv-1")), partition=wrong)
    [letter] = mine(hr, 100)
    assert (letter.code, letter.type, letter.command) == ("WRONG_PARTITION", "TopUp", None)
    assert letter.id in deployment.cli("dead-letters", "list").stdout
    shown = json.loads(deployment.cli("dead-letters", "show", letter.id, "--json").stdout)
    assert shown["command"] == {"amount": 7, "reference": "[red]inv-1", "source": "workflow"}

    dry = deployment.cli("dead-letters", "resend", letter.id, "--dry-run")
    assert "[red]inv-1" in dry.stdout and hr.wallets.get().granted == 0
    hr.dead_letters.resend(letter.id)
    assert hr.wallets.get().granted == 7


def test_sent_twice_a_command_takes_effect_once(deployment, hr):
    hr.blocks.put("source", {"items": []}, type="t")
    hr.blocks.append("source", "items", 1)
    wire, key = Wire(deployment), f"{hr.workspace}\0block\0".encode()
    append = [r.value for r in wire.records(Topic.COMMANDS) if r.key == key + b"source"][-1]
    hr.blocks.put("b", {"items": []}, type="t")
    wrong = (partition_of(key + b"b", wire.partitions) + 1) % wire.partitions
    for _ in range(2):  # a client repeats a command that it hears nothing of
        wire.send(key + b"b", append, partition=wrong, command_id=f"auto-{'0' * 11}-{'a' * 20}")
    wire.ask(key + b"b", b"", partition=wrong)
    for letter in 2 * [letter for letter in mine(hr, 100) if letter.type]:
        hr.dead_letters.resend(letter.id)
    assert hr.blocks.get("b").data == {"items": [1]}


def test_pages_give_every_letter_once_newest_first_and_garbage_cannot_be_sent(deployment, hr):
    wire = Wire(deployment)
    for n in range(7):
        wire.ask(f"{hr.workspace}\0block\0{n}".encode() + b"\xff", b"\x1b[2Jgarbage")
    letters = mine(hr, 5)
    assert sorted(letter.key for letter in letters) == [
        f"{hr.workspace}/block/{n}\\xff" for n in range(7)
    ]
    assert letters == sorted(letters, key=lambda letter: letter.time, reverse=True)
    assert hr.dead_letters.get(letters[0].id).value == b"\x1b[2Jgarbage"
    with pytest.raises(Refused, match="cannot be sent"):
        hr.dead_letters.resend(letters[0].id, dry_run=True)


@pytest.mark.parametrize(
    ("id", "code"), [("0-999999999", "NOT_FOUND"), ("99-0", "NOT_FOUND"), ("x", "INVALID_REQUEST")]
)
def test_an_unknown_id_is_refused(hr, id, code):
    with pytest.raises(Refused, match=code):
        hr.dead_letters.get(id)
