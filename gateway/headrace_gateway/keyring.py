"""The keys in use, as their owners last described them. It needs no PostgreSQL."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field

from cachetools import LRUCache, TTLCache

from headrace_client.serving import Serving
from headrace_gateway.errors import overloaded
from headrace_schemas.api_keys import USE_RESOLUTION_SECONDS, StoredKey
from headrace_schemas.errors import Code, HeadraceError
from headrace_schemas.fields import SECOND

TRUST_SECONDS = 4.0  # under the 5 s in which a revocation must hold
REFRESH_SECONDS = 2.0
MAX_KEYS = 50_000
MAX_STRANGERS = 256
_LENIENT_WAIT_SECONDS = 0.5
_NEVER = float("-inf")


@dataclass(slots=True)
class _Entry:
    key: StoredKey | None = None
    heard_at: float = _NEVER
    asked_at: float = _NEVER
    silent: bool = False
    answered: asyncio.Event = field(default_factory=asyncio.Event)


class Keyring:
    """A key in steady use is asked for again in the background, so that no request waits.

    A question does not wait for the answer to the last one: behind a backlog, answers then
    still come every two seconds, and a revocation waits in the same line.
    """

    def __init__(self, serving: Serving, wait_seconds: float) -> None:
        self._serving, self._wait_seconds = serving, wait_seconds
        self._known: LRUCache[str, _Entry] = LRUCache(MAX_KEYS)
        self._strangers: dict[str, _Entry] = {}  # apart, so that bad keys push out no good one
        self._unknown: TTLCache[str, bool] = TTLCache(MAX_KEYS, TRUST_SECONDS)
        self._questions: set[asyncio.Task[None]] = set()

    async def find(self, id: str, *, lenient: bool = False) -> StoredKey | None:
        """`lenient` settles for the last answer, however old, while the owner is silent."""
        entry = self._known.get(id) or self._stranger(id)
        if entry is None:
            return None
        now = time.monotonic()
        if now - entry.asked_at > REFRESH_SECONDS:
            entry.asked_at = now
            self._questions.add(task := asyncio.create_task(self._ask(id, entry)))
            task.add_done_callback(self._questions.discard)
        lenient = lenient and entry.key is not None
        if now - entry.heard_at < TRUST_SECONDS or (lenient and entry.silent):
            return entry.key
        if not (outage := self._serving.outage()):
            with suppress(TimeoutError):
                async with asyncio.timeout(
                    _LENIENT_WAIT_SECONDS if lenient else self._wait_seconds
                ):
                    await entry.answered.wait()
                return entry.key
        entry.silent = True
        if lenient:
            return entry.key
        raise outage or overloaded("no processor confirmed the API key: see `headrace status`")

    def _stranger(self, id: str) -> _Entry | None:
        if id in self._unknown:
            return None
        if id not in self._strangers and len(self._strangers) >= MAX_STRANGERS:
            raise self._serving.outage() or overloaded("too many new API keys wait to be checked")
        return self._strangers.setdefault(id, _Entry())

    async def _ask(self, id: str, entry: _Entry) -> None:
        key: StoredKey | None
        try:
            key = entry.key = await self._serving.stored_key(id)
            self._known[id] = entry
        except HeadraceError as error:
            if error.code != Code.NOT_FOUND:
                return  # whoever waits gives up in its own time
            key = entry.key = None
            self._unknown[id] = True
        finally:
            self._strangers.pop(id, None)
        entry.heard_at, entry.silent = time.monotonic(), False
        entry.answered.set()
        entry.answered = asyncio.Event()
        if key is not None and _use_is_news(key):
            with suppress(HeadraceError):  # the next question tries again
                await self._serving.stored_key(id, note_use=True)


def _use_is_news(key: StoredKey) -> bool:
    now = time.time() * SECOND
    valid = key.revoked_at_us is None and now < key.expires_at_us
    return valid and now - (key.last_used_at_us or 0) > USE_RESOLUTION_SECONDS * SECOND
