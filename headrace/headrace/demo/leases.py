"""A holder stalls, loses its lease and is fenced out."""

from rich.console import Console

from headrace import Client, Refused


def show(hr: Client, console: Console) -> None:
    console.rule("Leases: a stalled holder is fenced out")
    stalled = hr.leases.acquire("deploy", holder="blue", ttl_seconds=1)
    console.print(f"blue takes the lease 'deploy' for 1 s with token {stalled.token}, and stalls.")
    with hr.leases.hold("deploy", holder="green", wait_seconds=30) as lease:
        hr.blocks.put("release", {"by": "green"}, fence=lease.fence)
        console.print(f"green waits in line, gets token {lease.token} and writes the release.")
    try:
        hr.blocks.put("release", {"by": "blue"}, fence=stalled.fence)
    except Refused as refusal:
        console.print(f"blue wakes and writes too: {refusal.code}.", style="yellow")
    console.print(f"The release is by {hr.blocks.get('release').data['by']}.", style="green")
