"""The operator's commands: `worker`, `status`, `retry` and `migrate`."""

import gc
from typing import Any

import click

from afterword import Memory
from afterword.config import load_settings
from afterword.store.database import open_database
from afterword.text import plural
from afterword_worker.cli import lasting, options
from afterword_worker.cli.output import dollars, duration, echo_json, table
from afterword_worker.worker import Worker


@click.command()
@click.option("--burst", is_flag=True, help="Treat all pending work as due, finish it, and exit.")
@options.default_spec
@click.option("--concurrency", type=int, help="The most batches in flight.  [default: 200]")
@click.option(
    "--health-port",
    type=click.IntRange(1, 65535),
    envvar="AFTERWORD_HEALTH_PORT",
    help="Serve /health, /ready, /live and /metrics on this port.",
)
@click.option("--health-host", default="127.0.0.1", show_default=True, help="The address to serve them on.")
@lasting.log_format
def worker(burst: bool, log_format: str | None, **settings: Any) -> None:
    """Digest pending turns, for every tenant. SIGTERM or Ctrl-C lets the calls in flight finish."""
    with lasting.until_stopped(log_format):
        # Freezing what the imports left behind spares every later collection a third of a second.
        Worker(**settings).run(burst=burst, on_ready=gc.freeze)


@click.command()
@options.any_tenant
@options.as_json
def status(tenant: str | None, as_json: bool) -> None:
    """Print what is pending or has failed, the live workers, and tokens and cost."""
    with Memory(tenant="default" if tenant is None else tenant) as memory:
        state = memory.status(all_tenants=tenant is None)
    if as_json:
        return echo_json(state)
    pending = plural(state.pending, "message")
    if state.oldest_seconds is not None:
        due = f"{state.due:,} due now" if state.due else f"next due in {duration(state.next_due_seconds or 0)}"
        pending += f" (oldest {duration(state.oldest_seconds)}, {due})"
    alive = f"{len(state.workers)} alive" if state.workers else "none alive; start one with `afterword worker`"
    table(
        "Work",
        [("pending", pending), ("failed", plural(state.failed, "message")), ("workers", alive)],
        styles=("cyan", ""),
    )
    table(
        "Workers",
        [(item["id"], ", ".join(item["specs"]), item["in_flight"], _condition(item)) for item in state.workers],
        header=("id", "specs", "in flight", "state"),
    )
    delays = [(delay["spec"], f"{delay['messages']:,}", delay["cause"]) for delay in state.delays]
    table("Waiting", delays, header=("spec", "messages", "cause"))
    table(
        "Failed (`afterword retry` replays them)",
        [
            (item["tenant"], item["user_id"] or "", item.get("message_id") or f"job {item['job_id']}", item["error"])
            for item in state.failures
        ],
        header=("tenant", "user", "message", "cause"),
    )
    table(
        "Usage",
        [
            (
                *(row[key] for key in ("tenant", "spec", "model")),
                *(f"{row[key]:,}" for key in ("calls", "input_tokens", "output_tokens")),
                dollars(row["cost"]),
            )
            for row in state.usage
        ],
        header=("tenant", "spec", "model", "calls", "tokens in", "tokens out", "cost"),
    )
    return None


def _condition(report: dict[str, Any]) -> str:
    troubles = [f"{pause['model']} is paused: {pause['cause']}" for pause in report["paused"]]
    troubles += [f"no {service}: {cause}" for service, cause in report["outages"].items()]
    if (embedder := report["embedder"]) and embedder["error"]:
        troubles.append(f"{embedder['name']} is down, so search goes by keywords: {embedder['error']}")
    return "\n".join(troubles) or "ok"


@click.command()
@click.argument("user", required=False)
@click.option("--spec", help="Only this spec.  [default: all]")
@options.any_tenant
@options.as_json
def retry(user: str | None, spec: str | None, tenant: str | None, as_json: bool) -> None:
    """Make messages that were set aside pending again: all of them, or USER's. Newer values stay."""
    with Memory(tenant="default" if tenant is None else tenant) as memory:
        count = memory.retry(user, spec=spec, all_tenants=tenant is None)
        failed = memory.status(user, spec=spec, all_tenants=tenant is None).failed
    if as_json:
        return echo_json({"retried": count, "failed": failed})
    rest = f" {plural(failed, 'job')} still cannot be read; see `afterword status`." if failed else ""
    return click.echo(f"{plural(count, 'message')} pending again.{rest}")


@click.command()
def migrate() -> None:
    """Create the tables, or bring them up to this release."""
    database = open_database(load_settings())
    click.echo(f"{database.label} {'is now' if database.migrate() else 'was already'} up to date.")
    database.close()
