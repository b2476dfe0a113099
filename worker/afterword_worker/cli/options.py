"""Options that several commands share."""

import getpass
import os
from collections.abc import Callable
from typing import TypeVar

import click

F = TypeVar("F", bound=Callable[..., object])


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # containers often run under an id that has no name
        return f"uid {os.getuid()}"


as_json = click.option("--json", "as_json", is_flag=True, help="Write JSON, and nothing else, to standard output.")
tenant = click.option("--tenant", default="default", show_default=True, help="The tenant.")
any_tenant = click.option("--tenant", help="Only this tenant.  [default: all]")
spec = click.option("--spec", default="default", show_default=True, help="The spec.")
by = click.option("--by", default=_login, help="Who makes the change.  [default: your login name]")
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def default_spec(command: F) -> F:
    """They arrive as keyword arguments that `Worker` takes."""
    for option in (
        click.option(
            "--mode", type=click.Choice(["update", "replace"], case_sensitive=False), help="[default: update]"
        ),
        click.option("--schema", help="package.module:Class, a JSON Schema file, or dynamic."),
        click.option("--api-base", help="The address of the model's server."),
        click.option("--model", help="A litellm model name, or local/<Hugging Face id or folder>."),
    ):
        command = option(command)
    return command
