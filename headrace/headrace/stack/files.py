"""The small JSON files in which a stack remembers its ports, secrets and processes."""

import os
import tempfile
from pathlib import Path
from typing import Any

import msgspec


def read(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    except (FileNotFoundError, NotADirectoryError):
        return {}


def write(path: Path, values: dict[str, Any]) -> None:
    """Replace the file at once and durably, readable by its owner alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".tmp", delete=False) as file:
        file.write(msgspec.json.encode(values))
        file.flush()
        os.fsync(file.fileno())
    Path(file.name).replace(path)
