"""`cyclestack.init`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from cyclestack.api.inputs import GpuChoice, Input, PathLike, choose_gpu, input_path, read_code
from cyclestack.errors import InputError
from cyclestack.isa.files import replacing
from cyclestack.isa.names import list_names
from cyclestack.traces.launch_drafts import draft_launch, format_launches

MAX_DRAFTED_KERNELS = 32
_HEADING = "A draft: set the placeholders, and every argument's count, fill or value."


def init(
    input: Input,
    *,
    output: PathLike | None = None,
    gpu: GpuChoice = None,
    kernel: str | None = None,
    include_dirs: Sequence[PathLike] = (),
    defines: Sequence[str] = (),
) -> str:
    """Give the text of a launch file for the kernels of `input`, and write it to `output` if that is given.

    Types, names and order of the arguments come from the code. Sizes and values are placeholders.
    """
    path = input_path(input)
    kernels = read_code(path, None if gpu is None else choose_gpu(gpu), kernel, include_dirs, defines).kernels
    if len(kernels) > MAX_DRAFTED_KERNELS:
        names = list_names(each.symbol for each in kernels)
        raise InputError(
            f"{path}: {len(kernels)} kernels are too many for one draft; pass --kernel with one of {names}"
        )
    namesakes = Counter(each.name for each in kernels)
    drafts = [
        draft_launch(each, {"kernel": each.symbol if namesakes[each.name] > 1 else each.name})
        for each in kernels
    ]
    text = format_launches(drafts, _HEADING)
    if output is not None:
        write_draft(text, Path(output))
    return text


def write_draft(text: str, path: Path) -> None:
    if path.is_file() and path.stat().st_size:
        raise InputError(f"{path}: already exists, and may hold your edits; delete it, or pass -o FILE")
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
