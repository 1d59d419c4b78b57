"""One way in for every kind of code."""

from collections.abc import Sequence
from pathlib import Path

from cyclestack.isa.files import read_text
from cyclestack.isa.ncu_csv import parse_source_pages
from cyclestack.isa.profiled import program_from_pages
from cyclestack.isa.program import Program
from cyclestack.isa.sass import parse_listing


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
    text = read_text(path)
    if pages := parse_source_pages(text, str(path)):
        return program_from_pages(pages, kernel)
    return parse_listing(text, str(path), kernel)
