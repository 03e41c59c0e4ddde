"""Who is calling: the holder of an API key, or of a token made from one."""

import hmac
import time
from typing import NamedTuple

from headrace_client.serving import Serving
from headrace_gateway.errors import forbidden, unauthorized
from headrace_gateway.keyring import Keyring
from headrace_schemas.api_keys import Scope, StoredKey, digest_of, id_of
from headrace_schemas.fields import SECOND, check_name, to_datetime
from headrace_schemas.pages import from_token, to_token
from headrace_schemas.pressure import Priority

TOKEN_PREFIX = "hrt_"
DEFAULT_SOURCE = "workflow"
_SIGNED = "a browser token"


class Caller(NamedTuple):
    key_id: str
    workspace: str
    scopes: list[Scope]
    sources: list[str]
    max_priority: Priority
    operator: bool
    expires_at_us: int
    is_token: bool = False

    def may(self, scope: Scope) -> bool:
        return scope in self.scopes or Scope.ADMIN in self.scopes

    def source(self, wanted: str | None) -> str:
        """The source to write as. A limited key defaults to the first of its own."""
        if wanted is None:
            return self.sources[0] if self.sources else DEFAULT_SOURCE
        if self.sources and wanted not in self.sources:
            raise forbidden(f"this key writes only as {', '.join(self.sources)}")
        return wanted

    def within(self, workspace: str | None) -> "Caller":
        if workspace is None or workspace == self.workspace:
            return self
        if not self.operator:
            raise forbidden(f"this key is for the workspace {self.workspace!r} alone")
        return self._replace(workspace=check_name(workspace, "the workspace"))


class _Claims(NamedTuple):
    key_id: str
    workspace: str
    scopes: list[Scope]
    expires_at_us: int


class Callers:
    def __init__(self, serving: Serving, wait_seconds: float) -> None:
        self._serving, self._keyring = serving, Keyring(serving, wait_seconds)

    async def identify(self, credential: bytes | None, *, lenient: bool = False) -> Caller:
        if not credential:
            raise unauthorized("send an API key in X-API-Key; `headrace keys create` makes one")
        if credential.startswith(b"hrt_"):
            return await self._of_token(credential.decode("latin-1"), lenient)
        digest, key = digest_of(credential), None
        if credential.startswith(b"hr_"):
            key = await self._keyring.find(id_of(digest), lenient=lenient)
        return _holder(key if key and hmac.compare_digest(key.digest, digest) else None)

    def token(self, caller: Caller, scopes: list[Scope], expires_at_us: int) -> str:
        """Good in the caller's present workspace alone, and no longer than its key."""
        claims = to_token(_Claims(caller.key_id, caller.workspace, scopes, expires_at_us))
        return f"{TOKEN_PREFIX}{claims}.{self._serving.sign(_SIGNED, claims)}"

    async def _of_token(self, token: str, lenient: bool) -> Caller:
        text, _, signature = token.removeprefix(TOKEN_PREFIX).partition(".")
        if not hmac.compare_digest(signature.encode(), self._serving.sign(_SIGNED, text).encode()):
            raise unauthorized("the token is not one that this deployment made")
        claims = from_token(text, _Claims, "token")
        if time.time() * SECOND >= claims.expires_at_us:
            raise unauthorized("the token has expired")
        holder = _holder(await self._keyring.find(claims.key_id, lenient=lenient))
        return holder._replace(**claims._asdict(), operator=False, is_token=True)


def _holder(key: StoredKey | None) -> Caller:
    if key is None:
        raise unauthorized("the API key is not known")
    if key.revoked_at_us is not None:
        raise unauthorized("the API key was revoked")
    if time.time() * SECOND >= key.expires_at_us:
        raise unauthorized(f"the API key expired on {to_datetime(key.expires_at_us):%Y-%m-%d}")
    terms = key.terms
    return Caller(
        id_of(key.digest),
        terms.workspace,
        terms.scopes,
        terms.sources,
        terms.max_priority,
        terms.operator,
        key.expires_at_us,
    )
