"""From a program's source to an executable, and the executables that cannot run here."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from cyclestack.base.cache import cache_folder, note_use
from cyclestack.base.errors import InputError
from cyclestack.base.files import OutputKind, make_folder, read_text, writing
from cyclestack.inputs.workload import hash_files
from cyclestack.isa.binary.options import NOT_OF_NVRTC, CompileOptions, cuda_arguments
from cyclestack.isa.binary.toolkit import find_tool, run_tool, wheel_files
from cyclestack.isa.code.architectures import OLDEST_SM_OF_CUDA_13, target_name
from cyclestack.programs.cuda.driver.status import refuse_closed
from cyclestack.programs.cuda.stand_in.libraries import DRIVER, RUNTIME, stand_in
from cyclestack.suite import SOURCES, SuiteProgram, headers

_MISSING = re.compile(r"undefined reference to `(\w+)|error: ([\w./]+): No such file")
_KEPT = OutputKind("a program of the suite", lambda path: True)  # the hash in its name tells
_OF_HEADER = {"omp.h": ["-Xcompiler", "-fopenmp"], "nvrtc.h": ["-l:libnvrtc.so.13"]}


def build(source: Path, sm: int, compiling: CompileOptions, folder: Path) -> Path:
    """Host code gets nvcc's defaults, as it would from `nvcc app.cu`."""
    if source.parent == SOURCES:
        SuiteProgram(source.stem).check_runs_on(sm)
    if sm < OLDEST_SM_OF_CUDA_13:
        raise InputError(
            f"{source}: whole programs are built with CUDA 13, which lacks sm_{sm}; choose a GPU from "
            f"sm_{OLDEST_SM_OF_CUDA_13} on"
        )
    text, target = read_text(source, "replace"), target_name(sm)
    arguments = [f"-gencode=arch={target.replace('sm', 'compute')},code={target}", *NOT_OF_NVRTC]
    arguments += [each for each in cuda_arguments(source, compiling) if each not in NOT_OF_NVRTC]
    arguments += [word for header, words in _OF_HEADER.items() if header in text for word in words]
    for libraries in (stand_in().folder, *wheel_files("lib")):
        arguments += [f"-L{libraries}", "-Xlinker", f"-rpath,{libraries}"]
    arguments += ["-cudart", "shared", "-lcuda", "-x", "cu", str(source.resolve()), "-o", "program"]
    compiler = find_tool("nvcc", str(source), sm)
    # Only of the suite's own programs do we know every file that goes in.
    is_known = source.parent == SOURCES and not (
        compiling.get("include_dirs") or compiling.get("compiler_options")
    )
    kept = _kept_path(source, [compiler, *arguments]) if is_known else None
    if kept and kept.is_file():
        note_use(kept)
        return kept
    try:
        run_tool(compiler, arguments, str(source), "correct the source", folder)
    except InputError as error:
        for symbol, header in _MISSING.findall(str(error)):
            if symbol == "main":
                raise InputError(f"{source}: has no main; give a kernel to `cyclestack run`") from None
            if header.startswith("curand"):
                raise InputError(f"{source}: includes {header}; run `pip install nvidia-curand`") from None
            refuse_closed(source, symbol or header)
        raise
    if kept:
        with suppress(OSError, InputError):  # it is then built again next time
            make_folder(kept.parent)
            with writing(kept, _KEPT) as scratch:
                shutil.copy(folder / "program", scratch)
    return folder / "program"


def _kept_path(source: Path, command: Sequence[str]) -> Path:
    digest = hashlib.sha256(repr((command, Path(command[0]).stat().st_mtime_ns)).encode())
    return cache_folder() / f"suite-{source.stem}-{hash_files([source, *headers()], digest)[:20]}"


def check_executable(path: Path) -> None:
    """What it loads later is found out when that asks for the driver's private tables."""
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            has_code = elf.has_section(".nv_fatbin")
            tables = [each for each in elf.iter_sections() if isinstance(each, DynamicSection)]
            needed = [vars(tag)["needed"] for each in tables for tag in each.iter_tags("DT_NEEDED")]
            is_program = (
                any(each["p_type"] == "PT_INTERP" for each in elf.iter_segments())
                or elf["e_type"] == "ET_EXEC"
            )
    except ELFError:  # a script, perhaps
        return
    if not is_program:
        raise InputError(
            f"{path}: is a library or an object file; link it into a program, or give it to `run`"
        )
    for name in needed:
        refuse_closed(path, name.removeprefix("lib"))
        if name.startswith("libcudart.") and name != RUNTIME:
            raise InputError(
                f"{path}: needs {name}, and only CUDA 13's runtime has a stand-in; build it with CUDA 13, or "
                "give its source"
            )
    if has_code and not {RUNTIME, DRIVER} & set(needed) and DRIVER.encode() in path.read_bytes():
        raise InputError(
            f"{path}: has the CUDA runtime linked in statically, where it cannot be replaced; link it with "
            "`nvcc -cudart shared`, or give its source"
        )
