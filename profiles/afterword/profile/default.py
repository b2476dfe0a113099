"""The profile that a spec keeps when it names no schema. Each word here is paid for in every call."""

from pydantic import BaseModel, ConfigDict, Field


class UserProfile(BaseModel):
    model_config = ConfigDict(defer_build=True)

    name: str | None = None
    location: str | None = Field(None, description="where they live")
    occupation: str | None = None
    languages: list[str] = Field([], description="that they speak")
    skills: list[str] = []
    interests: list[str] = Field([], description="hobbies and likes")
    dislikes: list[str] = []
    constraints: list[str] = Field([], description="diet, allergies, other needs")
    relationships: list[str] = Field([], description="family, friends, pets")
    goals: list[str] = Field([], description="long-term aims")
    reply_style: str | None = Field(None, description="how they ask to be answered")
