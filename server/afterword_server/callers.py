"""From a secret to its caller, within the limits on rate."""

import asyncio
import time
from contextlib import nullcontext
from typing import Any, NoReturn

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import cookie_parser
from starlette.types import Scope

from afterword import Memory
from afterword.store import keys
from afterword.store.keys import Grant
from afterword_server.caller import Caller
from afterword_server.errors import Refused
from afterword_server.limits import Rate

COOKIE, HEADER = "afterword", "X-Afterword"
TRUSTED_SECONDS = 1.0  # a secret is looked up again after this, which is how long a revocation can take
_REMEMBERED = 10_000


class Callers:
    def __init__(self, memory: Memory[Any]) -> None:
        self._memory, self.database, limits = memory, memory._database, memory._settings.server
        self._keys = Rate(limits.key_requests_per_second, limits.key_requests_per_second)
        self._users = Rate(limits.user_requests_per_second, limits.user_requests_per_second * 5)
        self._failures = Rate(limits.failed_sign_ins_per_minute / 60, limits.failed_sign_ins_per_minute)
        self._known: dict[str, tuple[Caller, float]] = {}
        self._suspects = asyncio.Lock()

    async def admit(self, scope: Scope, headers: Headers, *, cookies: bool) -> Caller:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":  # any other is for a proxy in front
            return await self.find(scope, secret.strip(), ("key", "token"))
        if cookies and (secret := cookie_parser(headers.get("cookie", "")).get(COOKIE, "")):
            check_site(headers)
            return await self.find(scope, secret, ("browser",))
        raise Refused(401, "send a key or a token as `Authorization: Bearer ...`; `afterword keys create` makes one")

    async def find(self, scope: Scope, secret: str, kinds: tuple[keys.Kind, ...]) -> Caller:
        hashed, asked = keys.digest(secret), time.monotonic()
        caller, until = self._known.get(hashed, (None, 0))
        if until <= asked:
            # Behind a proxy all callers may share an address, so one that keeps failing is slowed and not shut out.
            async with self._suspects if not caller and self._failures.wait(_address(scope)) else nullcontext():
                found = await run_in_threadpool(self.database.read, keys.find, hashed)
            if len(self._known) >= _REMEMBERED:
                self._known.clear()
            caller = found and self.of(found[0])
            if caller and found:
                left = TRUSTED_SECONDS if found[0].expires_at is None else found[0].expires_at - found[1]
                self._known[hashed] = caller, asked + min(left, TRUSTED_SECONDS)
            else:
                self._known.pop(hashed, None)
        if not caller or caller.grant.kind not in kinds:
            self.fail(scope)
        if caller.user_id is None:
            self._keys.take(caller.grant.root)
        else:  # by user, so that more tokens bring no more requests
            self._users.take((caller.tenant, caller.user_id, caller.is_end_user))
        return caller

    def of(self, grant: Grant) -> Caller:
        return Caller(grant, self._memory)

    def fail(self, scope: Scope) -> NoReturn:
        self._failures.take(_address(scope))
        raise Refused(401, "the key, token or link is unknown, revoked, used up or expired")

    def look_again(self) -> None:
        """After this process has itself removed rows of keys."""
        self._known = {}


def check_site(headers: Headers) -> None:
    """No other site can add the header, since no preflight allows it. Another port of this host is another site."""
    if HEADER not in headers:
        raise Refused(403, f"a browser's sign-in counts only with the header {HEADER}: 1")
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    if site != "same-origin" and (site or (origin and origin.partition("://")[2] != headers.get("host"))):
        raise Refused(403, "a browser's sign-in does not count for a request from another site")


def _address(scope: Scope) -> str:
    return str((scope.get("client") or ("",))[0])
