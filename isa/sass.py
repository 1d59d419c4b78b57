"""SASS text in, kernels out.

>>> program = parse_listing('''
...     .loop:
...     [B------:R-:W-:Y:S04] FFMA R0, R0, R1, R2 ;
...     [B------:R-:W-:-:S05] @P0 BRA `(.loop) ;
...     [B------:R-:W-:-:S05] EXIT ;''', "chain.sass")
>>> program.kernels[0].instructions[1].text
'@P0 BRA 0x0'
"""

from cyclestack.isa.instructions import parse_instruction
from cyclestack.isa.linking import entry_points, link_kernel
from cyclestack.isa.listing import scan_listing
from cyclestack.isa.names import kernel_filter, no_kernel_error
from cyclestack.isa.program import Program

__all__ = ["parse_instruction", "parse_listing"]


def parse_listing(text: str, origin: str, kernel: str | None = None) -> Program:
    """Read the output of nvdisasm or cuobjdump, or CuAssembler's notation. `kernel` is a regex."""
    functions = scan_listing(text, origin)
    entries, wanted = entry_points(functions), kernel_filter(kernel)
    kernels = tuple(link_kernel(entry, functions, origin)[0] for entry in entries if wanted(entry.symbol))
    if not kernels:
        raise no_kernel_error(origin, kernel, (entry.symbol for entry in entries))
    return Program(kernels)
