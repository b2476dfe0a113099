"""What a support agent should know of a customer. Descriptions go to the model, and every field may be unknown.

What your billing system knows is better set than learned: `memory.set(user, "plan", "pro", pin=True, spec="support")`.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from afterword import Ttl


class Issue(BaseModel):
    """An object in a list is known by its `name`, so a later message updates the issue instead of adding another."""

    name: str = Field(description="the problem, in a few words")
    status: Literal["open", "resolved"] | None = None
    reference: str | None = Field(None, description="its order or ticket number")
    tried: list[str] = Field([], description="what the customer has tried already")


class Customer(BaseModel):
    name: str | None = None
    company: str | None = None
    email: str | None = Field(None, pattern=r"^[^@\s]+@[^@\s]+$")
    plan: Literal["free", "pro", "enterprise"] | None = None
    products: list[str] = Field([], description="which of our products they use")
    setup: list[str] = Field([], description="their devices, systems and versions")
    contact_by: Literal["email", "phone", "chat"] | None = Field(None, description="how they ask to be contacted")
    language: str | None = Field(None, description="the language they ask to be served in")
    issues: list[Issue] = []
    deadline: Annotated[str | None, Ttl(days=14)] = Field(None, description="by when they need a solution, and why")
