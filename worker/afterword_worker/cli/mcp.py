"""`afterword mcp`: the agent tools for an MCP client that starts this command."""

import asyncio
import logging
from typing import Any

import click

from afterword import Memory
from afterword_worker.cli import options
from afterword_worker.cli.output import start_logging


@click.command()
@click.option("--user", help="Whose memory it is. A token for one user says that itself.")
@click.option("--token", envvar="AFTERWORD_TOKEN", help="A token or a key, whose rights apply. Also AFTERWORD_TOKEN.")
@click.option("--session", help="The session, for working notes.  [default: none]")
@click.option("--namespace", multiple=True, help="A namespace of shared memory to search. Give it once for each.")
@click.option("--tenant", help="The tenant.  [default: the token's, or default]")
@options.spec
@click.option("--agent", help="The agent_id of what is written, without --token.  [default: mcp]")
@click.option("--read-only", is_flag=True, help="Offer only the tools that read.")
@click.option("--without", multiple=True, help="A tool to leave out, such as forget. Give it once for each.")
def mcp(
    user: str | None, token: str | None, session: str | None, tenant: str | None, agent: str | None, **bound: Any
) -> None:
    """Serve one user's memory to an MCP client, over standard input and output."""
    from afterword.tools import Tools
    from afterword_server.mcp import caller_with, serve_stdio, tools_for

    if user is None and token is None:
        raise click.UsageError("say whose memory it is, with --user or with a token in AFTERWORD_TOKEN")
    start_logging(logging.WARNING)
    with Memory(tenant="default" if tenant is None else tenant) as memory:

        def bind() -> Tools:
            if token is None:
                return Tools(memory, str(user), session, agent_id=agent or "mcp", **bound)
            caller = caller_with(memory, token)
            if tenant not in (None, caller.tenant) or agent is not None:
                raise click.UsageError("the token says which tenant and agent it is; leave out --tenant and --agent")
            return tools_for(caller, user, session, **bound)

        bind()  # a mistake ends the command now, where the client shows it
        memory._published(bound["spec"])
        asyncio.run(serve_stdio(bind))
