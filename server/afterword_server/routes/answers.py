"""The shapes of the answers for which the client has no class, or a wider one."""

from dataclasses import dataclass

from afterword.store.status import Load


@dataclass(frozen=True)
class Flushed:
    flushed: bool


@dataclass(frozen=True)
class Retried:
    retried: int


@dataclass(frozen=True)
class LiveWorker:
    """A worker serves every tenant, so its host, its load and its providers' words are left to `afterword status`."""

    id: str
    specs: list[str]
    paused: list[str]
    outages: list[str]


@dataclass(frozen=True)
class Delay:
    spec: str
    cause: str
    messages: int


@dataclass(frozen=True)
class FailedJob:
    tenant: str
    user_id: str | None
    job_id: str
    error: str


@dataclass(frozen=True)
class FailedMessage:
    tenant: str
    user_id: str
    session_id: str
    message_id: str
    spec: str
    error: str


@dataclass(frozen=True)
class ModelUsage:
    tenant: str
    spec: str
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


@dataclass(frozen=True)
class TenantStatus(Load):
    delays: list[Delay]
    failures: list[FailedMessage | FailedJob]
    workers: list[LiveWorker]
    usage: list[ModelUsage]
