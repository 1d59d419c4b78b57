"""The speed of the working tree, as a ratio to that of a commit. Runs alternate, so both meet one load."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RELEASE = "9ce5345"
EXAMPLES = ("saxpy", "sgemm", "sort-step")
SMALL_RUN = ("run", "example:transpose-tiled", "--gpu", "a100")
COMMAND = ("-P", "-c", "from cyclestack.cli import main; main()")


@dataclass(frozen=True)
class Version:
    """Where its package and its compiled code lie, and how many threads it gets."""

    environment: dict[str, str]

    def on(self, threads: int) -> "Version":
        return Version(self.environment | {"CYCLESTACK_THREADS": str(threads)})

    def output(self, *words: str | Path) -> str:
        done = subprocess.run(
            [sys.executable, *words], env=os.environ | self.environment, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(done.stderr)
        return done.stdout

    def case_seconds(self, case: str, subject: str | Path) -> float:
        return float(self.output(ROOT / "scripts/benchmark_cases.py", case, subject))

    def command_seconds(self, *words: str | Path) -> float:
        start = time.perf_counter()
        self.output(*COMMAND, *words)
        return time.perf_counter() - start


def checked_out(commit: str) -> Version:
    """It stays in build/, with its compiled code."""
    folder = ROOT / "build" / f"benchmark-{commit}"
    if not folder.exists():
        folder.mkdir(parents=True)
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit])
        subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        for part in ("isa", "models", "sim", "traces"):
            (folder / part).rename(folder / "cyclestack" / part)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "cyclestack"], check=True)
    return Version({"PYTHONPATH": str(folder), "NUMBA_CACHE_DIR": str(folder / "cache")})


def compare(label: str, measure: Callable[[Version], float], old: Version, rounds: int) -> None:
    new = Version({})
    runs = [[measure(each) for each in (old, new.on(1), new.on(2))] for _ in range(rounds)]
    before, one, two = map(min, zip(*runs, strict=True))
    ratios = [
        statistics.median(run[slow] / run[quick] for run in runs) for slow, quick in ((0, 1), (0, 2), (1, 2))
    ]
    print(f"{label:20}{before:8.2f}{one:9.2f}{two:9.2f}", *(f"{each:9.2f}" for each in ratios), flush=True)


def first_answer_seconds(old: Version, scratch: Path) -> Iterator[float]:
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", scratch, ROOT], check=True)
    subprocess.run(
        [*pip, "install", "--no-deps", "--target", scratch / "site", *scratch.glob("*.whl")], check=True
    )
    for name, path in (("old", old.environment["PYTHONPATH"]), ("new", str(scratch / "site"))):
        yield Version({"PYTHONPATH": path, "NUMBA_CACHE_DIR": str(scratch / name)}).command_seconds(
            *SMALL_RUN
        )


def main() -> None:
    rows = ("values", "full", "trace", "small", "matmul", "wheel")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=rows, default=rows)
    parser.add_argument("--against", default=RELEASE, metavar="COMMIT")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    old, new = checked_out(given.against), Version({})
    row = partial(compare, old=old, rounds=given.rounds)
    new.output("-m", "cyclestack.sim.precompiling")
    for version in (old, new):
        version.command_seconds(*SMALL_RUN)
    print(f"{'':20}{'least seconds':^26} {'median ratio of speeds':^29}")
    print(f"{'':20}{'commit':>8} 1 thread        2", " 1/commit  2/commit       2/1")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for case in (each for each in ("values", "full") if each in given.only):
            for example in EXAMPLES:
                row(f"{case}, {example}", partial(Version.case_seconds, case=case, subject=example))
        if "trace" in given.only:
            new.case_seconds("write_traces", scratch)
            row("Accel-Sim trace", partial(Version.case_seconds, case="trace", subject=scratch))
        if "small" in given.only:
            row("small kernel", lambda version: version.command_seconds(*SMALL_RUN))
        for gpu in ("a100", "h100") if "matmul" in given.only else ():
            seconds = new.command_seconds("exec", "--gpu", gpu, ROOT / "scripts/python-programs/matmul.py")
            print(f"Triton matmul on {gpu}, whole process, all cores: {seconds:.1f} s", flush=True)
        if "wheel" in given.only:
            print(
                "First answer: {:.1f} s, and {:.1f} s from a wheel".format(
                    *first_answer_seconds(old, scratch)
                )
            )


if __name__ == "__main__":
    main()
