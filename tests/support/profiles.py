"""Small profiler exports, written as Nsight Compute writes them, and the reports that it ships."""

import csv
import io
import os
import shutil
from pathlib import Path

import pytest
from shared_data import REPOSITORY

LOAD_ADDRESS = 0x7F12_3400_0000
NO_WAITS = "B------:R-:W-:-:S01"


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    return text.getvalue()


def source_page(code, title="scale(float *, int)", base=0):
    """`code` has (text, control, {column: count}) for each instruction. A control of None omits it."""
    columns = list(dict.fromkeys(column for *_, counts in code for column in counts))
    with_control = code[0][1] is not None
    rows = [
        [hex(base + 16 * index), text, *[control] * with_control, *(counts.get(each, 0) for each in columns)]
        for index, (text, control, counts) in enumerate(code)
    ]
    return as_csv(
        [["Kernel Name", title], ["Address", "Source", *["Control"] * with_control, *columns], *rows]
    )


def raw_page(metrics, title="scale(float *, int)"):
    """`metrics` maps a name to a value, or to a unit and a value."""
    pairs = [each if isinstance(each, tuple) else ("", each) for each in metrics.values()]
    return as_csv(
        [
            ["ID", "Kernel Name", *metrics],
            ["", "", *(unit for unit, _ in pairs)],
            [0, title, *(value for _, value in pairs)],
        ]
    )


def written(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def nsight_compute():
    """The folder of an Nsight Compute with its samples: the one that .ci/run installs, or that on PATH."""
    installed = Path(os.environ.get("NSIGHT_COMPUTE_PREFIX", REPOSITORY / ".tools" / "nsight-compute"))
    on_path = [Path(ncu).resolve().parent] if (ncu := shutil.which("ncu")) else []
    for folder in (*installed.glob("nsight-compute-*"), *on_path):
        if (folder / "extras" / "samples").is_dir():
            return folder
    pytest.skip("needs Nsight Compute's sample reports; scripts/install-nsight-compute fetches them")


def sample_report(name):
    pytest.importorskip("ncu_report")
    return next(nsight_compute().glob(f"extras/samples/*/{name}.ncu-rep"))
