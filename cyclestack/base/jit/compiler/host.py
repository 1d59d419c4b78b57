"""The processor that runs the simulator, and the machine code that is loaded into this process."""

import os
import platform
import threading
from functools import cache
from typing import Any

from cyclestack.base.jit.language.marks import CHECKS_BOUNDS

# The levels of x86-64, best first, each with what tells it. Code for one runs on any processor of that level.
_LEVELS = {
    "x86-64-v4": ("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"),
    "x86-64-v3": ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"),
    "x86-64": (),
}

OPTIMISATION = 1 if CHECKS_BOUNDS else 3  # checked code runs for less time than it takes to compile
_LOADING = threading.Lock()


@cache
def llvm() -> Any:
    import llvmlite.binding as binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


@cache
def processor() -> str:
    """Give LLVM's name for what the code is built for. NUMBA_CPU_NAME overrides it."""
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return "generic"
    features = llvm().get_host_cpu_features()
    return next(name for name, needed in _LEVELS.items() if all(map(features.get, needed)))


def served_processors() -> list[str]:
    """Give those for which a wheel built here has code. The oldest level is left to compile its own."""
    if os.environ.get("NUMBA_CPU_NAME") or processor() not in _LEVELS:
        return [processor()]
    return [name for name, needed in _LEVELS.items() if needed or name == processor()]


def target_machine(name: str) -> Any:
    """LLVM would keep to half of an AVX-512 register, as the first processors with those were slow."""
    features = "-prefer-256-bit" if name == "x86-64-v4" else ""
    target = llvm().Target.from_triple(llvm().get_process_triple())
    return target.create_target_machine(name, features, opt=OPTIMISATION, jit=True)


@cache
def _engine() -> Any:
    return llvm().create_mcjit_compiler(llvm().parse_assembly(""), target_machine(processor()))


def load(machine_code: bytes, symbol: str) -> int:
    """Give the address of the one function that an object file exports."""
    with _LOADING:
        if not (address := _engine().get_function_address(symbol)):
            _engine().add_object_file(llvm().ObjectFileRef.from_data(machine_code))
            _engine().finalize_object()
            address = _engine().get_function_address(symbol)
    return int(address)
