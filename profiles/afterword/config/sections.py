"""What can be set, with its type, limits and default."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from afterword.errors import ConfigError

DEFAULT_SPEC = "default"
DEFAULT_EMBEDDER, NO_EMBEDDER = "local/Xenova/all-MiniLM-L6-v2", "none"

Mode = Annotated[Literal["update", "replace"], BeforeValidator(lambda value: str(value).strip().lower())]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @classmethod
    def key_names(cls) -> list[str]:
        """As the settings file spells them."""
        return [field.alias or name for name, field in cls.model_fields.items() if name != "folder"]


class Prompts(Section):
    """Files that replace the built-in templates."""

    system: str | None = None
    batch: str | None = None
    context: str | None = None


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


class PolicySettings(Section):
    only: list[str] = []
    never: list[str] = []
    never_matching: list[Annotated[str, AfterValidator(_compiles)]] = []
    check: Any = None


class Spec(Section):
    schema_: Any = Field(default=None, alias="schema")
    dynamic: bool = False
    max_dynamic_fields: int = Field(default=40, ge=1, le=500)
    mode: Mode = "update"
    model: str | None = None
    api_base: str | None = None
    fallback_models: list[str] = []
    instructions: str = ""
    language: str | None = None
    prompts: Prompts = Field(default_factory=Prompts)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    read_only: list[str] = []
    ttl_days: float | None = Field(default=None, gt=0)
    stale_days: float = Field(default=180, gt=0)
    retention_days: float | None = Field(default=None, gt=0)
    history: bool = True
    summary: bool = True
    profile: bool = True
    facts: bool = True
    entities: bool = True
    summary_words: int = Field(default=300, ge=30, le=3000)
    quiet_seconds: float = Field(default=120, ge=0)
    max_wait_seconds: float = Field(default=1800, ge=0)
    batch_tokens: int = Field(default=3000, ge=100)


class ModelSettings(Section):
    api_base: str | None = None
    api_key_env: str | None = None
    context_tokens: int | None = Field(default=None, ge=1024)
    output_tokens: int | None = Field(default=None, ge=64)
    timeout_seconds: float | None = Field(default=None, gt=0)
    concurrency: int | None = Field(default=None, ge=1)
    requests_per_minute: int | None = Field(default=None, ge=1)
    tokens_per_minute: int | None = Field(default=None, ge=1)
    input_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)
    options: dict[str, Any] = Field(default={}, repr=False)

    def api_key(self, name: str) -> str | None:
        if self.api_key_env and not os.environ.get(self.api_key_env):
            raise ConfigError(f"the model {name} takes its key from {self.api_key_env}, which is not set")
        return os.environ[self.api_key_env] if self.api_key_env else None


class ServerSettings(Section):
    """The rates are for each process."""

    key_requests_per_second: float = Field(default=2000, gt=0)
    user_requests_per_second: float = Field(default=20, gt=0)
    failed_sign_ins_per_minute: float = Field(default=30, gt=0)
    max_body_bytes: int = Field(default=16 * 2**20, ge=1024)
    allowed_origins: list[str] = []


def _embedder(given: Any) -> Any:
    return NO_EMBEDDER if isinstance(given, str) and given.lower() == NO_EMBEDDER else given


class Settings(Section):
    database_url: str | None = Field(default=None, repr=False)
    database_schema: str | None = Field(default=None, pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,62}$")
    database_timeout_seconds: float = Field(default=10, ge=2)
    pool_size: int = Field(default=5, ge=1)
    redis_url: str | None = Field(default=None, repr=False)
    queue_prefix: str = Field(default="afterword", min_length=1)
    lease_seconds: float = Field(default=30, ge=1)
    concurrency: int = Field(default=200, ge=1)
    daily_spend_limit: float | None = Field(default=None, ge=0)
    mask_secrets: bool = True
    embedder: Annotated[Any, BeforeValidator(_embedder)] = None
    specs: dict[str, Spec] = {}
    models: dict[str, ModelSettings] = {}
    server: ServerSettings = Field(default_factory=ServerSettings)
    folder: Path = Field(default_factory=Path.cwd)
    """Where the settings file is. The files and modules that it names are looked for there."""

    @property
    def has_file(self) -> bool:
        return "folder" in self.model_fields_set
