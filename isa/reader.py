"""One way in for every kind of code."""

from collections.abc import Sequence
from pathlib import Path

from cyclestack.isa.compiler import DEFAULT_SM, compile_cuda, link_cubins
from cyclestack.isa.cubin import load_kernels
from cyclestack.isa.elf import is_cubin, read_cubin
from cyclestack.isa.files import read_bytes, read_text
from cyclestack.isa.names import kernel_filter, no_kernel_error
from cyclestack.isa.ncu_csv import parse_source_pages
from cyclestack.isa.profiled import program_from_pages
from cyclestack.isa.program import Program
from cyclestack.isa.sass import parse_listing
from cyclestack.isa.signatures import with_signature_types
from cyclestack.isa.source_lines import with_source_text


def read_program(
    path: Path | str,
    *,
    sm: int | None = None,
    include_dirs: Sequence[Path | str] = (),
    defines: Sequence[str] = (),
    kernel: str | None = None,
) -> Program:
    """Read the kernels whose names match the regex `kernel`. `sm` is the target for source code."""
    path = Path(path)
    image = (
        compile_cuda(path, sm or DEFAULT_SM, include_dirs, defines)
        if path.suffix == ".cu"
        else read_bytes(path)
    )
    if is_cubin(image):
        cubin = read_cubin(image, str(path))
        if cubin.is_relocatable:
            cubin = read_cubin(link_cubins([image], cubin.sm, str(path)), str(path))
        entries = [each for each in cubin.kernels if kernel_filter(kernel)(each.name)]
        if not entries:
            raise no_kernel_error(str(path), kernel, (each.name for each in cubin.kernels))
        kernels = load_kernels(cubin, entries)
        return Program(tuple(with_source_text(with_signature_types(each), path.parent) for each in kernels))
    text = read_text(path)
    if pages := parse_source_pages(text, str(path)):
        return program_from_pages(pages, kernel)
    return parse_listing(text, str(path), kernel)
