"""What a coding assistant should know of a developer. What holds for one project is kept with that project."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from afterword import Ttl


class Project(BaseModel):
    name: str
    stack: list[str] = Field([], description="its languages, frameworks and databases, with versions if given")
    test_command: str | None = None
    conventions: list[str] = Field([], description="rules that its code follows")


class Developer(BaseModel):
    experience: Literal["beginner", "intermediate", "expert"] | None = None
    languages: list[str] = Field([], description="programming languages they work in")
    learning: list[str] = Field([], description="what is new to them")
    operating_system: str | None = None
    editor: str | None = None
    tools: list[str] = Field([], description="package managers, linters and other tools they prefer")
    style: list[str] = Field([], description="how they want all code written")
    avoid: list[str] = Field([], description="libraries and practices they do not want")
    reply_style: str | None = Field(None, description="how they ask to be answered")
    projects: list[Project] = []
    current_task: Annotated[str | None, Ttl(days=7)] = Field(None, description="what they are working on now")
