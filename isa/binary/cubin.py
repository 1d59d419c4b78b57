"""Kernels from a cubin: nvdisasm gives the code, and the ELF sections give the rest. This is the loader."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from math import prod
from pathlib import Path

from cyclestack.base.cache import remembered
from cyclestack.base.memo import by_identity
from cyclestack.isa.binary.compiler import compile_cuda
from cyclestack.isa.binary.elf import Cubin, Symbol, damaged, read_cubin
from cyclestack.isa.binary.toolkit import find_tool, run_tool, scratch_folder
from cyclestack.isa.code.address_map import EXTERNALS_BASE, USER_BANK, USER_CONSTANTS, VARIABLES_BASE
from cyclestack.isa.code.program import DeviceVariable, Kernel, Parameter
from cyclestack.isa.code.sizes import POINTER_BYTES, RESERVED_SHARED_BYTES
from cyclestack.isa.sass.linking import link_kernel
from cyclestack.isa.sass.listing import PTX_SECTION, Function, scan_listing

_VARIABLE_ALIGNMENT = 512
_MODULE_PLACES, _MODULE_SPACING_BYTES = 1 << 22, 4 << 20
_MAX_VARIABLE_BYTES = 1 << 38
_FIRST_SM_COUNTING_RESERVED = 90
_UNBOUNDED_STACK = 0xFFFFFFFF  # the kernel recurses
_INITIALISED, _ZEROED = ".nv.global.init", ".nv.global"
_USER_SECTION = f".nv.constant{USER_BANK}"
_GRID_BARRIER = "__cuda_syscall_CGS_"
_BANK = re.compile(r"\.nv\.constant([1-9]\d?)(?:\.(.+))?")

# Attributes in .nv.info, which covers every function, and in .nv.info.KERNEL.
_REGISTER_COUNT, _MIN_STACK_SIZE = 0x2F, 0x12
_PARAMETER_BANK, _PARAMETER, _LARGE_PARAMETER, _REQUIRED_THREADS = 0x0A, 0x17, 0x45, 0x10
_BLOCKS_OF_CLUSTER, _MAX_THREADS = 0x3D, 0x05

_MOST_REMEMBERED_BYTES = 1 << 20  # of a cubin whose listing goes to the cache


def load_kernels(cubin: Cubin, entries: Sequence[Symbol]) -> list[Kernel]:
    """Disassemble and load some of `cubin.kernels`."""
    functions = scan_listing(_disassemble(cubin, entries), f"{cubin.origin} (disassembled)")
    if any(each.name.startswith(_GRID_BARRIER) and not each.section for each in cubin.symbols):
        functions = [*functions, *_grid_barrier(cubin.sm)]
    by_symbol = {function.symbol: function for function in functions}
    if missing := [entry.name for entry in entries if entry.name not in by_symbol]:
        raise damaged(cubin.origin, f"kernel {missing[0]} has no code")
    return [_load(cubin, entry, by_symbol[entry.name], functions) for entry in entries]


@cache
def _grid_barrier(sm: int) -> list[Function]:
    source = Path(__file__).with_name("grid_barrier.cu")
    cubin = read_cubin(compile_cuda(source, sm, compiler_options=["-rdc=true"]), source.name)
    return scan_listing(_disassemble(cubin, []), source.name)


def _disassemble(cubin: Cubin, entries: Sequence[Symbol]) -> str:
    arguments = ["--print-code", "--print-instruction-encoding", "--print-line-info-inline"]
    if any(name.startswith(PTX_SECTION) for name in cubin.sizes):
        arguments.append("--print-line-info-ptx")
    code_sections = sum(name.startswith(".text.") for name in cubin.sizes)
    if len(entries) < len(cubin.kernels) == code_sections:  # no device function would be left out
        arguments += ["--cuda-function-index", ",".join(str(entry.index) for entry in entries)]
    tool = find_tool("nvdisasm", cubin.origin, cubin.sm)

    def listing() -> str:
        with scratch_folder() as folder:
            (folder / "code.cubin").write_bytes(cubin.image)
            return run_tool(tool, [*arguments, "code.cubin"], cubin.origin, "copy or build it again", folder)

    if len(cubin.image) > _MOST_REMEMBERED_BYTES:
        return listing()
    installed = Path(tool).stat()  # nvdisasm takes a fifth of a second just to start
    inputs = tool, installed.st_size, installed.st_mtime_ns, arguments, cubin.image
    return remembered("listing", inputs, listing)


def _load(cubin: Cubin, entry: Symbol, code: Function, functions: Sequence[Function]) -> Kernel:
    addresses = {symbol.name: address for symbol, address in _place_variables(cubin).items()}
    pointed_to = [patch.symbol.name for patches in cubin.relocations.values() for patch in patches]
    longest_bytes = max(cubin.sizes[each.section] for each in cubin.kernels)
    kernel, offsets = link_kernel(code, functions, cubin.origin, addresses, pointed_to, longest_bytes)
    addresses |= offsets | _constant_addresses(cubin)
    undefined = {each.name for each in cubin.symbols if not each.section and not each.is_data}
    externals = tuple(dict.fromkeys([*kernel.externals, *(name for name in pointed_to if name in undefined)]))
    addresses |= {name: EXTERNALS_BASE + number for number, name in enumerate(externals)}
    return replace(with_module_facts(kernel, cubin, entry, addresses), externals=externals)


def with_module_facts(
    kernel: Kernel, cubin: Cubin, entry: Symbol, addresses: Mapping[str, int] | None = None
) -> Kernel:
    """Add what the ELF sections tell, which needs no disassembler."""
    addresses = addresses or _data_addresses(cubin)
    info = f".nv.info.{entry.name}"
    registers, stack_bytes = registers_and_stack(cubin, entry)
    return replace(
        kernel,
        sm=cubin.sm,
        registers=registers or kernel.registers,
        static_shared_bytes=_static_shared_bytes(cubin, entry),
        stack_bytes=stack_bytes,
        parameters=_parameters(cubin, info),
        parameter_base=next((base for _, base in cubin.records(info, _PARAMETER_BANK, "<IH")), None),
        constant_banks={
            int(bank[1]): _relocated(cubin, bank[0], addresses)
            for bank in map(_BANK.fullmatch, cubin.contents)
            if bank and bank[2] in (None, entry.name)
        },
        variables=module_variables(cubin, addresses),
        block=next(((x, y, z) for x, y, z in cubin.records(info, _REQUIRED_THREADS, "<III")), None),
        cluster=next(((x, y, z) for x, y, z in cubin.records(info, _BLOCKS_OF_CLUSTER, "<III")), None),
    )


def _data_addresses(cubin: Cubin) -> dict[str, int]:
    return {each.name: at for each, at in _place_variables(cubin).items()} | _constant_addresses(cubin)


def module_variables(cubin: Cubin, addresses: Mapping[str, int] | None = None) -> tuple[DeviceVariable, ...]:
    """`addresses` has what their initialisers may point at. Only a kernel can add functions to that."""
    placed = _place_variables(cubin)
    addresses = addresses or _data_addresses(cubin)
    initial = _relocated(cubin, _INITIALISED, addresses)
    return (
        *(
            DeviceVariable(each.name, at, each.size_bytes, _initial_bytes(each, initial))
            for each, at in placed.items()
        ),
        *_constant_variables(cubin, _relocated(cubin, _USER_SECTION, addresses)),
    )


def launch_bound(cubin: Cubin, symbol: str) -> int | None:
    """Give the most threads that a block of a kernel may have, if `__launch_bounds__` limits them."""
    return next(map(prod, cubin.records(f".nv.info.{symbol}", _MAX_THREADS, "<III")), None)


def registers_and_stack(cubin: Cubin, entry: Symbol) -> tuple[int | None, int | None]:
    """Give a thread's registers and bytes of stack, which need no disassembly."""
    stack_bytes = _of_function(cubin, entry, _MIN_STACK_SIZE)
    return _of_function(
        cubin, entry, _REGISTER_COUNT
    ), None if stack_bytes == _UNBOUNDED_STACK else stack_bytes


def _of_function(cubin: Cubin, entry: Symbol, attribute: int) -> int | None:
    records = cubin.records(".nv.info", attribute, "<II")
    return next((value for symbol, value in records if symbol == entry.index), None)


def _static_shared_bytes(cubin: Cubin, entry: Symbol) -> int:
    reserved = RESERVED_SHARED_BYTES if cubin.sm >= _FIRST_SM_COUNTING_RESERVED else 0
    return max(0, cubin.sizes.get(f".nv.shared.{entry.name}", 0) - reserved)


def _parameters(cubin: Cubin, info: str) -> tuple[Parameter, ...]:
    places = [(offset, bits >> 18) for _, _, offset, bits in cubin.records(info, _PARAMETER, "<IHHI")]
    places += [(offset, size) for _, _, offset, size in cubin.records(info, _LARGE_PARAMETER, "<IHHH")]
    return tuple(Parameter(offset, size) for offset, size in sorted(places))


def _module_address(cubin: Cubin, data: bytes) -> int:
    """A module's place follows from what it holds, so that several can share a device, in any order."""
    held = [(each.name, each.size_bytes) for each in cubin.symbols if each.size_bytes]
    place = zlib.crc32(data, zlib.crc32(repr(held).encode(), cubin.instance))
    return VARIABLES_BASE + place % _MODULE_PLACES * _MODULE_SPACING_BYTES


@by_identity
def _place_variables(cubin: Cubin) -> dict[Symbol, int]:
    """Give each `__device__` variable an address, with a gap after it so that an overrun is caught."""
    addresses, address = {}, _module_address(cubin, cubin.contents.get(_INITIALISED, b""))
    for symbol in cubin.symbols:
        if symbol.is_data and symbol.size_bytes and symbol.section in (_INITIALISED, _ZEROED):
            if symbol.size_bytes > _MAX_VARIABLE_BYTES:
                raise damaged(cubin.origin, f"variable {symbol.name} is larger than any GPU's memory")
            addresses[symbol] = address
            address += (symbol.size_bytes // _VARIABLE_ALIGNMENT + 2) * _VARIABLE_ALIGNMENT
    return addresses


def _constant_variables(cubin: Cubin, bank: bytes) -> Iterator[DeviceVariable]:
    """As on a GPU, they lie in global memory, where the host reaches them. The bank is a view of that."""
    base, end = _module_address(cubin, cubin.contents.get(_INITIALISED, b"") + bank), 0
    for symbol in sorted(cubin.symbols, key=lambda each: each.value):
        if symbol.is_data and symbol.size_bytes and symbol.section == _USER_SECTION and symbol.value >= end:
            end = symbol.value + symbol.size_bytes
            if end > len(bank):
                raise damaged(cubin.origin, f"variable {symbol.name} lies outside {_USER_SECTION}")
            initial = bank[symbol.value : end].rstrip(b"\0")
            yield DeviceVariable(symbol.name, base + symbol.value, symbol.size_bytes, initial, symbol.value)


@by_identity
def _constant_addresses(cubin: Cubin) -> dict[str, int]:
    """Give the generic address of each `__constant__` variable, for pointers that are initialised to one."""
    return {each.name: USER_CONSTANTS + each.value for each in cubin.symbols if each.section == _USER_SECTION}


def _initial_bytes(symbol: Symbol, section: bytes) -> bytes:
    return section[symbol.value : symbol.value + symbol.size_bytes] if symbol.section == _INITIALISED else b""


def _relocated(cubin: Cubin, section: str, addresses: Mapping[str, int]) -> bytes:
    """Fill in a data section's pointers."""
    content = bytearray(cubin.contents.get(section, b""))
    for patch in cubin.relocations.get(section, ()):
        if patch.symbol.name not in addresses:
            continue
        word = slice(patch.offset, patch.offset + POINTER_BYTES)
        if word.stop > len(content):
            raise damaged(cubin.origin, f"a relocation lies outside {section}")
        addend = int.from_bytes(content[word], "little") if patch.addend is None else patch.addend
        content[word] = ((addresses[patch.symbol.name] + addend) % 2**64).to_bytes(POINTER_BYTES, "little")
    return bytes(content)
