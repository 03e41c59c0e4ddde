"""Headrace: the event backbone of a workflow platform. Only the names in `__all__` are public.

They load on first use, so that the command line starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from headrace._public import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name == "__all__" or name[:1].isupper():
            return getattr(importlib.import_module("headrace._public"), name)
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__getattr__("__all__"))
