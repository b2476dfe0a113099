"""The profile that a spec keeps when it names no schema. Each word here is paid for in every call."""

from pydantic import BaseModel, ConfigDict, Field


class UserProfile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str | None = None
    location: str | None = Field(default=None, description="where they live")
    occupation: str | None = None
    diet: str | None = None  # before allergies, or a small model takes a diet for one
    allergies: list[str] = []
    languages: list[str] = []
    interests: list[str] = Field(default=[], description="hobbies and likes")
    dislikes: list[str] = []
    relationships: list[str] = Field(default=[], description="their people and pets")
    goals: list[str] = []
    reply_style: str | None = Field(default=None, description="how they ask to be answered")
