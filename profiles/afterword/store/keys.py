"""Who may call the server. A secret is 256 random bits, so a plain hash of it is enough, and only that is stored.

A token or a sign-in has no more rights and no longer a life than what it came from, and dies with its key.
"""

import secrets
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Literal

from sqlalchemy import Connection, bindparam, delete, exists, insert, select

from afterword.errors import InvalidInput, NotFound, choices
from afterword.knowledge.item import AGENT
from afterword.messages import read_id
from afterword.store.tables import NOW, AnyRow, Now, keys

Kind = Literal["key", "token", "browser", "link"]
END_USER = "user"  # the author of what an end user's token changes
SHARED = "shared:"
LINK_SECONDS, BROWSER_SECONDS = 15 * 60, 12 * 3600

_LASTS = keys.c.expires_at.is_(None) | (keys.c.expires_at > Now())
_ROOT = keys.alias()
_FIND = select(keys, Now().label("now")).where(
    keys.c.hash == bindparam("hash"), _LASTS, exists().where(_ROOT.c.id == keys.c.root)
)


@dataclass(frozen=True)
class Grant:
    """What a secret opens. With `user_id` it is that user's memory alone: for them, or with `agent_id` for an agent."""

    kind: Kind
    tenant: str
    name: str
    rights: list[str]
    namespaces: list[str]
    user_id: str | None = None
    agent_id: str | None = None
    id: str = ""
    root: str = ""
    created_at: float = 0
    expires_at: float | None = None

    def has(self, right: str) -> bool:
        wider = ("admin", right, f"{SHARED}*") if right.startswith(SHARED) else ("admin", right)
        return any(held in wider for held in self.rights)


def read_rights(given: Iterable[str]) -> list[str]:
    rights = set()
    for right in given:
        word, colon, namespace = right.partition(":")
        if (word := word.strip().lower() + colon) not in ("read", "write", "admin", SHARED):
            known = ("read", "write", "admin", f"{SHARED}NAMESPACE", f"{SHARED}*", SHARED)
            raise InvalidInput(f"there is no right {right[:80]!r}; {choices(right[:80], known)}")
        rights.add(word + (namespace and read_id(namespace, "a right's namespace")))
    if not rights:
        raise InvalidInput("give at least one right")
    return sorted(rights)


def digest(secret: str) -> str:
    return sha256(secret.encode(errors="replace")).hexdigest()


def create(
    connection: Connection, kind: Kind, tenant: str, name: str, rights: Iterable[str], seconds: float | None
) -> tuple[str, Grant]:
    """A key or a link, with its secret. Keys may share a name, so that one can be replaced without a gap."""
    if read_id(name, "name").strip().lower() in (END_USER, AGENT):
        raise InvalidInput(f"the name {name!r} is kept for the author of what a token changes; choose another")
    return issue(connection, Grant(kind, read_id(tenant, "tenant"), name, read_rights(rights), []), seconds)


def issue(connection: Connection, grant: Grant, seconds: float | None) -> tuple[str, Grant]:
    """A new row like `grant`, under the same root and ending no later. Rows that have ended go."""
    now, own = connection.execute(NOW).scalar_one(), secrets.token_hex(6 if grant.kind == "key" else 12)
    own = f"{grant.id}-{own}" if grant.kind == "browser" and grant.root else own  # so that it ends with its token
    ended = select(keys.c.id).where(keys.c.expires_at <= now).limit(100).with_for_update(skip_locked=True)
    connection.execute(delete(keys).where(keys.c.id.in_(ended)))
    ends = [end for end in (grant.expires_at, seconds and now + seconds) if end]
    made = replace(grant, id=own, root=grant.root or own, created_at=now, expires_at=min(ends, default=None))
    secret = f"aw_{grant.kind}_{secrets.token_hex(32)}"
    connection.execute(insert(keys), asdict(made) | {"hash": digest(secret)})
    return secret, made


def find(connection: Connection, hashed: str) -> tuple[Grant, float] | None:
    """With the time on the database's clock."""
    row = connection.execute(_FIND, {"hash": hashed}).first()
    return (_grant(row), row.now) if row else None


def sign_in(connection: Connection, secret: str) -> tuple[str, Grant] | None:
    """A browser's secret in exchange for another. A link is used up by that."""
    if not (found := find(connection, digest(secret))) or (grant := found[0]).kind == "browser":
        return None
    if grant.kind == "link":
        if not remove(connection, grant.id):
            return None
        grant = replace(grant, root="", expires_at=None)
    return issue(connection, replace(grant, kind="browser"), BROWSER_SECONDS)


def listed(connection: Connection, tenant: str | None) -> list[Grant]:
    """Keys, links, and the sign-ins that came of links."""
    own = [keys.c.id == keys.c.root, _LASTS, *([] if tenant is None else [keys.c.tenant == tenant])]
    return [_grant(row) for row in connection.execute(select(keys).where(*own).order_by(keys.c.created_at))]


def revoke(connection: Connection, tenant: str | None, which: str) -> Grant:
    """`which` is an id, a name or the secret itself."""
    held, by_secret = listed(connection, tenant), find(connection, digest(which))
    found = [by_secret[0]] if by_secret and tenant in (None, by_secret[0].tenant) else []
    found = found or [key for key in held if key.id == which] or [key for key in held if key.name == which]
    if not found:
        raise NotFound("there is no such key; `afterword keys list` shows their ids and names")
    if len(found) > 1:
        raise InvalidInput(f"several keys have that name; give one id of: {', '.join(key.id for key in found)}")
    remove(connection, found[0].id)
    return found[0]


def remove(connection: Connection, id: str) -> bool:
    offspring = (keys.c.root == id) | keys.c.id.startswith(f"{id}-", autoescape=True)
    return bool(connection.execute(delete(keys).where((keys.c.id == id) | offspring)).rowcount)


def _grant(row: AnyRow) -> Grant:
    return Grant(**{name: getattr(row, name) for name in Grant.__dataclass_fields__})
