"""The door for producers that have only Redis: a job is stored as `enqueue` would store it, or kept as failed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from inspect import signature
from typing import Any

from sqlalchemy import Connection

from afterword.errors import ConfigError, InvalidInput, choices
from afterword.messages import read_id
from afterword.spec import Published
from afterword.store import intake, rejects
from afterword.submission import Submission, read_submission

JOB_NAME = "enqueue"
_ARGUMENTS = tuple(signature(read_submission).parameters)


def admit(connection: Connection, job_id: str, payload: str, assumed: Mapping[str, Published]) -> intake.Receipt:
    """A false receipt means that the job is listed as failed."""
    arguments: dict[str, Any] = {}
    try:
        job = _job(payload)
        arguments = job["k"]
        return intake.enqueue(connection, _submission(job, job_id), assumed)
    except (InvalidInput, ConfigError) as error:  # both are raised before anything is written
        owner = {"tenant": "default", "user_id": None}
        for key in owner:
            with suppress(InvalidInput):
                owner[key] = read_id(arguments.get(key), key)
        rejects.keep(connection, job_id, payload, str(error), owner["tenant"] or "default", owner["user_id"])
        return intake.Receipt(accepted=False)


def readmit(connection: Connection, job_id: str, payload: str, assumed: Mapping[str, Published]) -> intake.Receipt:
    if receipt := admit(connection, job_id, payload, assumed):
        rejects.remove(connection, job_id)
    return receipt


def _job(payload: str) -> dict[str, Any]:
    if not payload:
        raise InvalidInput("the job expired in Redis before a worker took it; enqueue it without an expiry")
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
