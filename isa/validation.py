"""Checking a table of a user's settings against a pydantic model, for every layer."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from cyclestack.errors import InputError, did_you_mean

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], table: Mapping[str, Any], origin: str) -> Model:
    """Build `model`, or refuse the table's first fault by its key."""
    try:
        return model.model_validate(table)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and is the better thing to report.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    path = [part for part in fault["loc"] if isinstance(part, int) or "constrained-" not in part]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
    if fault["type"] == "extra_forbidden":
        cause = f"unknown key; {did_you_mean(str(path[-1]), _model_at(model, path[:-1]).model_fields)}"
    elif fault["type"] == "missing":
        cause = "not given; add it"
    elif fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    else:
        expected = fault["msg"].replace("valid tuple", "list").partition(" or instance")[0]
        cause = f"{fault['input']!r} is not allowed; {expected[0].lower()}{expected[1:]}"
    raise InputError(": ".join(filter(None, (origin, key, cause))))


def _model_at(model: type[BaseModel], path: Sequence[int | str]) -> type[BaseModel]:
    for part in path:
        kinds = [model.model_fields[part].annotation] if part in model.model_fields else []
        for kind in kinds:  # grows, to look inside tuples and unions
            kinds += get_args(kind)
        model = next(
            (kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), model
        )
    return model
