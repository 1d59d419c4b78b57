"""A profile as one file. Each field of KernelProfile is stored under its name, so new ones need no code."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
import pandas as pd
from pydantic import BaseModel, TypeAdapter

from cyclestack.base.archive import Archive, archive_output, writing_archive
from cyclestack.base.errors import InputError
from cyclestack.models.gpu import Gpu, Origin, Setting, build_gpu
from cyclestack.models.loading import default_gpu
from cyclestack.models.policy_files import split_parameter
from cyclestack.results.result_checks import check_launch, check_program
from cyclestack.results.table_store import Rows, TableReader, TableWriter
from cyclestack.sim.results.profile import KernelProfile, Profile
from cyclestack.sim.results.program import ProgramRecord

RESULT_FORMAT = 2  # in format 1, each table is a whole member
_PLACEMENT = ("start_cycle", "stream", "ranges", "reused_from")  # all in which a reused launch differs
_CONTENTS = "profile.json"
RESULT = archive_output("result")


class _SavedKernel(BaseModel, defer_build=True):
    values: dict[str, Any]
    tables: dict[str, str]  # field to member
    rows: dict[str, Rows] = {}  # field to its part of that member


class _SavedProfile(BaseModel, defer_build=True):
    version: str
    input_sha256: str
    sm_version: int
    gpu: list[Setting]
    kernels: list[_SavedKernel]
    program: ProgramRecord | None = None


def save(profile: Profile, path: str | os.PathLike[str]) -> None:
    """Write a profile, with the tool's version, the resolved GPU and the input's hash, for `load`."""
    if not isinstance(profile, Profile):
        raise InputError(f"profile: is of type {type(profile).__name__}; give a whole Profile, then the path")
    tables = TableWriter()
    with writing_archive(Path(path), "result", RESULT_FORMAT) as archive:
        saved = _SavedProfile(
            version=profile.version,
            input_sha256=profile.input_sha256,
            sm_version=profile.gpu.sm_version,
            gpu=profile.gpu.fields(),
            kernels=[_save_kernel(tables, f"launch-{i}", each) for i, each in enumerate(profile.kernels, 1)],
            program=profile.program,
        )
        tables.write(archive)
        archive.add_json(_CONTENTS, saved.model_dump(mode="json"))


def _save_kernel(tables: TableWriter, folder: str, kernel: KernelProfile) -> _SavedKernel:
    saved = _SavedKernel(values={}, tables={})
    for name, adapter in _adapters().items():
        value = getattr(kernel, name)
        if adapter is not None:
            saved.values[name] = adapter.dump_python(value, mode="json", warnings=False, fallback=_plain)
        elif value is not None:
            saved.tables[name], saved.rows[name] = tables.place(folder, name, value)
    return saved


def _plain(value: np.generic) -> object:
    return value.item()


def load(path: str | os.PathLike[str]) -> Profile:
    """Read a file written by `save` or `run -o`. Fields that this release does not know are passed over."""
    archive = Archive(Path(path), "result", RESULT_FORMAT)
    with archive.checking(_CONTENTS):
        saved = _SavedProfile.model_validate(archive.json(_CONTENTS))
        kernels = tuple(_load_kernels(TableReader(archive), saved.kernels))
        check_program(kernels, saved.program)
    return Profile(kernels, _load_gpu(saved, str(path)), saved.input_sha256, saved.version, saved.program)


def _load_gpu(saved: _SavedProfile, place: str) -> Gpu:
    source = "the preset's; the saved result has no such field"
    preset = default_gpu(saved.sm_version).fields()
    defaults = {each.key: replace(each, origin=Origin.ASSUMED, source=source) for each in preset}
    known = (each for each in saved.gpu if each.key in defaults or split_parameter(each.key))
    return build_gpu([*defaults.values(), *known], place)


def _load_kernels(tables: TableReader, saved: Sequence[_SavedKernel]) -> Iterator[KernelProfile]:
    """Launches that repeat each other are read and checked once, and share their tables again."""
    loaded: dict[str, KernelProfile] = {}
    for each in saved:
        placement = {name: each.values.pop(name) for name in _PLACEMENT if name in each.values}
        if (key := repr((each.values, each.tables, each.rows))) not in loaded:
            loaded[key] = _load_kernel(tables, each)
        yield replace(loaded[key], **_validated(placement))


def _validated(values: Mapping[str, Any]) -> dict[str, Any]:
    adapters = ((name, _adapters().get(name)) for name in values)
    return {name: adapter.validate_python(values[name]) for name, adapter in adapters if adapter}


def _load_kernel(tables: TableReader, saved: _SavedKernel) -> KernelProfile:
    values = _validated(saved.values)
    for field in fields(KernelProfile):
        if _adapters()[field.name] is None and field.name in saved.tables:
            values[field.name] = tables.table(
                field.name, saved.tables[field.name], saved.rows.get(field.name)
            )
        elif field.name not in values and field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"a launch has no {field.name}")
    launch = KernelProfile(**values)
    check_launch(launch)
    return launch


@cache
def _adapters() -> dict[str, TypeAdapter[Any] | None]:
    """Give each field's converter to and from JSON, or None for a table."""
    hints = get_type_hints(KernelProfile)
    return {
        name: None if pd.DataFrame in (hint, *get_args(hint)) else TypeAdapter(hint)
        for name, hint in hints.items()
    }
