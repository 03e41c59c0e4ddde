"""Free TCP ports."""

import random
import socket

LOOPBACK = "127.0.0.1"

# Below the range that systems give to outgoing connections, one of which could
# otherwise take a server's port while that server restarts.
_RANGE = range(15_000, 32_000)


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    return next(filter(is_free, random.SystemRandom().sample(_RANGE, 1000)))


def keep_or_move(port: int) -> int:
    """`port` if it is free, else another. Zero means that there is none yet."""
    return port if port and is_free(port) else free_port()
