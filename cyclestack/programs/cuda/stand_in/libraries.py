"""Builds the stand-ins for libcudart and libcuda on first use, and keeps them in the user's cache."""

import hashlib
import json
import platform
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from cyclestack.base.cache import cache_folder, note_use
from cyclestack.base.errors import MissingToolError
from cyclestack.isa.binary.toolkit import run_tool, wheel_files
from cyclestack.programs.cuda.stand_in.headers import PROTOTYPE_PREFIX, CType, Headers, read_headers

RUNTIME, DRIVER, FORWARDER = "libcudart.so.13", "libcuda.so.1", "libcyclestack.so"
PER_THREAD = ("_ptsz", "_ptds")  # in a call with such a suffix, stream 0 is the thread's own

_HERE = Path(__file__).parent
_TABLE = "interface.json"
_WHEELS = {
    f"lib/{RUNTIME}": "nvidia-cuda-runtime",
    "include/cuda.h": "nvidia-cuda-runtime",
    "include/crt/host_defines.h": "nvidia-cuda-nvcc",
    "include/cuda_profiler_api.h": "nvidia-cuda-profiler-api",
    "include/nvtx3/nvToolsExt.h": "nvidia-nvtx",
}
_DECLARED = re.compile(r"\b((?:__cuda|cuda|cu|nvtx)[A-Z]\w+)\s*\((?!\s*\*)")
_VERSIONED = re.compile(r"\bPFN_(cu\w+_v\d+)\b")  # what cuGetProcAddress chooses from
_NVTX_CALL = re.compile(r"NVTX_CBID_(CORE2?)_((?:Domain)?(?:Range\w+|Create[AW]|RegisterString[AW]))")
# The runtime knows the text of each error without a GPU.
_ASK_FOR_TEXTS = """
import ctypes, json, sys
text = ctypes.CDLL(sys.argv[1]).cudaGetErrorString
text.restype = ctypes.c_char_p
json.dump({code: text(int(code)).decode() for code in sys.argv[2:]}, sys.stdout)
"""


@dataclass(frozen=True)
class StandIn:
    folder: Path
    functions: list[str]  # by the numbers that their calls carry
    headers: Headers
    error_texts: Mapping[str, str]


@cache
def stand_in() -> StandIn:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise MissingToolError("exec: CUDA programs run only on Linux on x86-64; here, give `run` a kernel")
    digest = hashlib.sha256()
    for path in (*map(_wheel_file, list(_WHEELS)[1:]), *sorted(_HERE.glob("*.[ch]")), *_makers()):
        digest.update(path.read_bytes())
    folder = cache_folder() / f"cuda-{digest.hexdigest()[:20]}"
    if not folder.is_dir():
        _install(folder)
    note_use(folder)
    table = json.loads((folder / _TABLE).read_text())
    types, prototypes, enumerations = table["headers"]
    headers = Headers([CType(*each) for each in types], prototypes, enumerations)
    return StandIn(folder, table["functions"], headers, table["error_texts"])


def _makers() -> list[Path]:
    return [Path(__file__), _HERE / "headers.py"]


def _wheel_file(name: str) -> Path:
    if found := wheel_files(name):
        return found[0]
    raise MissingToolError(f"exec: needs NVIDIA's {Path(name).name}; run `pip install {_WHEELS[name]}`")


def _install(folder: Path) -> None:
    """Several processes may build at once, so the folder appears whole or not at all."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder.parent) as scratch:
            (built := Path(scratch, "built")).mkdir()
            _build(built)
            with suppress(OSError):
                built.rename(folder)
    except OSError as error:
        raise MissingToolError(
            f"{folder.parent}: the stand-in for CUDA cannot be kept there: {error.strerror}; set "
            "NUMBA_CACHE_DIR to a writable folder"
        ) from None


def _compile(folder: Path, *arguments: str | Path) -> str:
    if not (compiler := shutil.which("gcc") or shutil.which("cc")):
        raise MissingToolError("exec: the stand-in for CUDA is built with a C compiler; install gcc")
    includes = [f"-I{each}" for each in (_HERE, *wheel_files("include"))]
    next_step = "check that it and the C library's headers are installed"
    return run_tool(compiler, ["-w", *includes, *arguments], "the stand-in for CUDA", next_step, folder)


def _build(folder: Path) -> None:
    text = _compile(folder, "-E", "-P", "-xc", _HERE / "interface.h")
    types = {name: f"__typeof__({name}) *" for name in _DECLARED.findall(text)}
    types |= {name: f"PFN_{name} " for name in _VERSIONED.findall(text)}
    pointers = "".join(f"{spelt}{PROTOTYPE_PREFIX}{name};\n" for name, spelt in types.items())
    (folder / "types.c").write_text(f'#include "interface.h"\n{pointers}')
    _compile(folder, "-g", "-fno-eliminate-unused-debug-types", "-shared", "-o", "types.so", "types.c")
    headers = read_headers(folder / "types.so")

    constants = {name: value for each in headers.enumerations.values() for name, value in each.items()}
    hooks = {
        f"nvtx{call[2]}": (constants[f"NVTX_CB_MODULE_{call[1]}"], constants[call[0]])
        for call in filter(None, map(_NVTX_CALL.fullmatch, constants))
    }
    of_driver = [name for name in types if re.match("cu[A-Z]", name)]
    of_driver += [name + suffix for name in of_driver for suffix in PER_THREAD] + list(hooks)
    of_runtime = sorted({*_exports(), *(name for name in types if name.startswith(("cuda", "__cuda")))})
    functions = of_runtime + of_driver

    slots = ",".join(f'{{{module},{slot},"{name}"}}' for name, (module, slot) in hooks.items())
    macros = (f"-DUNREGISTER={functions.index('__cudaUnregisterFatBinary')}", f"-DNVTX_HOOKS={slots}")
    _link(folder, FORWARDER, "-O1", *macros, _HERE / "forward.c", "-pthread", "-ldl")
    for library, names, first in ((RUNTIME, of_runtime, 0), (DRIVER, of_driver, len(of_runtime))):
        (folder / "stubs.s").write_text(_stubs(names, first))
        versioned = ["-Wl,--default-symver"] * (library == RUNTIME)
        _link(folder, library, "stubs.s", FORWARDER, "-Wl,-z,noexecstack,-rpath,$ORIGIN", *versioned)
        (folder / library.rpartition(".")[0]).symlink_to(library)

    codes = [str(code) for code in headers.enumerations["cudaError"].values()]
    asking = ["-I", "-S", "-c", _ASK_FOR_TEXTS, str(_wheel_file(f"lib/{RUNTIME}")), *codes]
    texts = run_tool(sys.executable, asking, RUNTIME, "install nvidia-cuda-runtime again")
    table = {"functions": functions, "headers": headers, "error_texts": json.loads(texts)}
    (folder / _TABLE).write_text(json.dumps(table))


def _link(folder: Path, library: str, *arguments: str | Path) -> None:
    _compile(folder, "-shared", "-fPIC", f"-Wl,-soname,{library},-z,now", "-o", library, *arguments)


def _exports() -> list[str]:
    """List the real runtime's functions, so that a program that names any of them loads."""
    with _wheel_file(f"lib/{RUNTIME}").open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        assert isinstance(table, SymbolTableSection)
        return [each.name for each in table.iter_symbols() if each.name.startswith(("cuda", "__cuda"))]


def _stubs(names: Iterable[str], first: int) -> str:
    return "".join(
        f".globl {name}; .type {name}, @function; {name}: mov ${number}, %r11d; "
        "jmp *cyclestack_enter@GOTPCREL(%rip)\n"
        for number, name in enumerate(names, first)
    )
