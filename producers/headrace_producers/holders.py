"""The name under which a process holds leases and identifiers."""

import os
import socket


def this_process() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"
