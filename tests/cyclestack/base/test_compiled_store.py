"""When code is compiled again, and what the cache keeps."""

import os
import platform
import subprocess
import sys
import time

import numpy as np
import pytest

from cyclestack.base.cache import KEPT_DAYS, cache_folder, keep, prune, read_entry, remembered
from cyclestack.base.errors import CyclestackWarning
from cyclestack.base.jit import Table, entry_point, store
from cyclestack.base.jit.compiler import host
from cyclestack.base.jit.language.units import Unit
from cyclestack.base.progress import on_first_compilation
from cyclestack.sim.precompiling import all_units

MODULE = """
from cyclestack.base.jit import I32, Record, Table, compiled
STEP = 3
class Cell(Record):
    value: int
@compiled
def helper(x):
    return x + STEP
def main(cells: Table[Cell]) -> int:
    '''Reads one.'''
    return helper(cells[0].value)
"""


def unit_of(text):
    names = {"__name__": "made_up"}
    exec(text, names)
    return Unit(names["main"], is_entry_point=True)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return cache_folder()


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("STEP = 3", "# A comment.\n\nSTEP = 3  # and another", True),
        ("Reads one.", "Reads the first.", True),
        ("STEP = 3", "STEP = 3\ndef plain(): pass", True),
        ("STEP = 3", "STEP = 4", False),
        ("x + STEP", "x - STEP", False),
        ("value: int", "value: I32", False),
        ("value: int", "other: int\n    value: int", False),
    ],
)
def test_only_an_edit_that_changes_the_code_changes_its_name(old, new, is_same):
    assert (unit_of(MODULE).symbol == unit_of(MODULE.replace(old, new)).symbol) == is_same


def compilations(unit):
    heard = []
    with on_first_compilation(lambda: heard.append(1)):
        assert store.built(unit, host.processor())
    return len(heard)


def test_code_is_compiled_once_and_again_if_its_file_is_damaged(folder):
    assert [compilations(unit_of(MODULE)) for _ in range(2)] == [1, 0]
    (file,) = folder.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-1], whole[:40] + b"?!" + whole[42:]):
        file.write_bytes(damaged)
        assert [compilations(unit_of(MODULE)) for _ in range(2)] == [1, 0]


def test_without_a_writable_cache_it_still_compiles(folder):
    folder.write_text("in the way")
    with pytest.warns(CyclestackWarning, match="cannot be kept.*NUMBA_CACHE_DIR"):
        assert compilations(unit_of(MODULE)) == 1
    assert remembered("text", 1, lambda: "made") == "made"


def test_pruning_takes_what_is_unused_and_nothing_of_the_users(folder):
    unit, used = store.file_name(unit_of(MODULE), "x86-64-v3"), folder / f"listing-{'b' * 40}"
    old = [
        folder / unit,
        folder / ("c" * 20),
        folder / f"listing-{'a' * 40}",
        folder / f"suite-gemm-ampere-{'a' * 20}",
    ]
    others = [folder / "README.md", folder / "base", folder.parent / unit]
    for file in (*old, used, *others):
        keep(file, b"x")
    for file in (*old, used, *others):
        os.utime(file, (0, time.time() - (KEPT_DAYS + 1) * 24 * 3600))
    assert read_entry(used) == b"x"
    prune()
    assert [file for file in (*old, used, *others) if file.exists()] == [used, *others]


def test_text_is_remembered_by_its_inputs_and_for_its_owner_alone(folder):
    asked = [(b"a", "first"), (b"a", "again"), (b"b", "second")]
    assert [remembered("text", key, lambda text=text: text) for key, text in asked] == ["first"] * 2 + [
        "second"
    ]
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}


def test_an_entry_point_refuses_an_array_that_it_would_misread():
    @entry_point
    def second(numbers: Table[int]) -> int:
        return numbers[1]

    assert second(np.arange(4)) == 1
    for wrong in (np.arange(4)[::2], np.arange(4, dtype=np.int32), np.zeros((2, 2), np.int64)):
        with pytest.raises(TypeError, match="no contiguous"):
            second(wrong)


def test_no_part_of_the_simulator_needs_numba_to_run():
    units = [each for each in all_units() if each.function.__module__.startswith("cyclestack.")]
    own = [
        each for each in units if not each.symbol.startswith("cs_hook")
    ]  # other tests leave their policies
    assert len(own) > 100
    assert [each.symbol for each in own if store.built(each, host.processor())[0]] == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 processor")
def test_every_half_is_widened_even_by_the_oldest_processors():
    program = """if True:
        import numpy as np
        from cyclestack.base.jit import F32, I16, Table, entry_point
        from cyclestack.base.jit.language.vectors import from_halves, load, store
        @entry_point
        def widen(codes: Table[I16], floats: Table[F32]):
            for start in range(0, len(codes), 32):
                store(floats, start, from_halves(load(codes, start, 32)))
        codes, floats = np.arange(1 << 16).astype(np.int16), np.zeros(1 << 16, np.float32)
        widen(codes, floats)
        np.testing.assert_array_equal(floats, codes.view(np.float16))
        np.testing.assert_array_equal(np.signbit(floats), codes < 0)
    """
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"NUMBA_CPU_NAME": "x86-64"}, check=True)
