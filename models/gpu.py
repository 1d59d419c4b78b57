"""A GPU as validated, frozen data."""

from pydantic import BaseModel


class Gpu(BaseModel, frozen=True, extra="forbid"):
    name: str
    sm_version: int
