"""The door for producers that have only Redis: a job is stored as `enqueue` would store it, or kept as failed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from inspect import signature
from typing import Any

from sqlalchemy import Connection

from afterword.errors import ConfigError, InvalidInput, choices
from afterword.masking import mask, mask_data
from afterword.messages import read_id
from afterword.spec import Published
from afterword.store import erasure, intake, rejects
from afterword.submission import Submission, read_submission

JOB_NAME = "enqueue"
_ARGUMENTS = tuple(signature(read_submission).parameters)


def admit(
    connection: Connection,
    job_id: str,
    payload: str,
    assumed: Mapping[str, Published],
    queued_at: float,
    *,
    masking: bool,
) -> intake.Receipt:
    """A false receipt means that the job is listed as failed. A job from before its user was erased leaves nothing.

    `queued_at` is the time of a job that tells none.
    """
    job = None
    try:
        job = _job(payload)
        given = _submission(job, job_id)
        receipt = intake.enqueue(connection, given.masked() if masking else given, assumed)
    except (InvalidInput, ConfigError) as error:  # both are raised before anything is written
        rejects.keep(connection, job_id, _masked(job, payload) if masking else payload, str(error), *_names(job))
        receipt = intake.Receipt(accepted=False)
    sent_at = seconds((job or {}).get("et")) or queued_at
    if erasure.since(connection, *_names(job), sent_at):  # asked last, under the user's lock
        connection.rollback()
        return intake.Receipt()
    return receipt


def readmit(connection: Connection, job_id: str, payload: str, assumed: Mapping[str, Published]) -> intake.Receipt:
    if (kept_at := rejects.kept_at(connection, job_id)) is None:  # erased or stored since it was listed
        return intake.Receipt()
    if receipt := admit(connection, job_id, payload, assumed, kept_at, masking=False):  # masked when it was kept
        rejects.remove(connection, job_id)
    return receipt


def seconds(milliseconds: object) -> float | None:
    """None for what is no time in epoch milliseconds, such as a score of 0."""
    return milliseconds / 1000 if isinstance(milliseconds, int | float) and 1e12 < milliseconds < 1e13 else None


def sender(payload: str) -> tuple[str, str | None]:
    """A job's tenant and user, as far as they can be read."""
    with suppress(InvalidInput):
        return _names(_job(payload))
    return _names(None)


def _names(job: dict[str, Any] | None) -> tuple[str, str | None]:
    tenant, user_id, given = "default", None, job["k"] if job else {}
    with suppress(InvalidInput):
        tenant = read_id(given.get("tenant") or tenant, "tenant")
        user_id = read_id(given.get("user_id"), "user_id")
    return tenant, user_id


def _masked(job: dict[str, Any] | None, payload: str) -> str:
    if job:
        with suppress(RecursionError):
            said = {key: mask_data(value) for key, value in job["k"].items() if not key.endswith("_id")}
            return json.dumps(job | {"k": job["k"] | said, "a": mask_data(job.get("a"))})
    return mask(payload)


def _job(payload: str) -> dict[str, Any]:
    if not payload:
        raise InvalidInput(
            "the job's key expired before a worker took it, or holds no string; SET it without an expiry"
        )
    try:
        job = json.loads(payload)
    except (ValueError, RecursionError):
        raise InvalidInput("the job is not JSON; give arq job_serializer=json.dumps (pickle is never read)") from None
    if not isinstance(job, dict) or not isinstance(job.get("k"), dict):
        raise InvalidInput('the job is not an arq job: {"f": "enqueue", "k": {...}}')
    return job


def _submission(job: dict[str, Any], job_id: str) -> Submission:
    if job.get("f") != JOB_NAME:
        raise InvalidInput(f"the job's function is {str(job.get('f'))[:40]!r}; it must be {JOB_NAME!r}")
    if job.get("a"):
        raise InvalidInput("the job has positional arguments; pass messages, user_id and session_id by name")
    given = {key: value for key, value in job["k"].items() if value is not None}
    for key in given:
        if key not in _ARGUMENTS:
            raise InvalidInput(f"the job has the unknown argument {key[:40]!r}; {choices(key, _ARGUMENTS)}")
    for key in ("messages", "user_id", "session_id"):
        if key not in given:
            raise InvalidInput(f"the job has no {key}")
    # The job's id makes a second delivery harmless, and its time keeps a late one from outranking newer turns.
    return read_submission(**({"tenant": "default", "turn_id": f"job:{job_id}"[:255], "at": job.get("et")} | given))
