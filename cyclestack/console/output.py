"""Results go to standard output; progress and warnings go to standard error."""

import json
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from cyclestack.base.errors import CyclestackWarning
from cyclestack.base.progress import Progress, on_first_compilation
from cyclestack.base.versions import JSON_FORMAT

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

PIPED_COLUMNS = 160  # a file or a pipe has no width of its own


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps({"format": JSON_FORMAT, **document}, allow_nan=False, default=_plain))


def _plain(value: Any) -> object:
    """Convert the NumPy scalars and paths that `json` does not know."""
    return value.item() if hasattr(value, "item") else str(value)


def print_view(view: "RenderableType", *, stderr: bool = False) -> None:
    """Print a rich table or text. Brackets in it are SASS, never markup."""
    console = _console(stderr=stderr)
    with console.capture() as capture:
        console.print(view)
    text = "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())
    # Source lines may hold characters that the terminal's encoding lacks.
    console.file.write(text.encode(console.encoding, "replace").decode(console.encoding))


def print_rows(rows: Sequence[Mapping[str, object]]) -> None:
    from cyclestack.views.tables import table_of

    print_view(table_of(rows))


def _console(*, stderr: bool) -> "Console":
    from rich.console import Console

    width = None if (sys.stderr if stderr else sys.stdout).isatty() else PIPED_COLUMNS
    return Console(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    """Print each of our warnings once, as a plain line."""
    with warnings.catch_warnings():
        show_foreign = warnings.showwarning
        tell_once = cache(tell)

        def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if issubclass(category, CyclestackWarning):
                tell_once(f"warning: {message}")
            else:
                show_foreign(message, category, *place, **more)

        warnings.simplefilter("always", CyclestackWarning)
        warnings.showwarning = show
        yield


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Yield `progress(activity, fraction_done)`, drawn on a terminal only, and announce compilation."""
    with compilation_announced():
        if not sys.stderr.isatty():
            yield lambda activity, fraction_done: None
            return
        from rich.progress import (
            BarColumn,
            TaskProgressColumn,
            TextColumn,
            TimeElapsedColumn,
            TimeRemainingColumn,
        )
        from rich.progress import Progress as RichProgress

        label = TextColumn("{task.description}", markup=False)
        columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
        with RichProgress(
            *columns, console=_console(stderr=True), transient=True, redirect_stdout=False
        ) as bar:
            task = bar.add_task("reading the input", total=None)

            def show(activity: str, done: float) -> None:
                shown = bar.tasks[0]
                if done < shown.completed or shown.finished:  # the time left is that of one activity
                    started = shown.start_time
                    bar.reset(task)
                    shown.start_time = started
                bar.update(task, description=activity, completed=done, total=1.0)

            yield show


def announce_compilation() -> None:
    tell("Compiling the simulator, which takes a minute or two. Later runs reuse the code.")


def compilation_announced() -> AbstractContextManager[None]:
    return on_first_compilation(announce_compilation)
