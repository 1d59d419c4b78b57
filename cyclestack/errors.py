"""What a user can get wrong. The command line prints these without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The message reads `place: cause; next step`."""


class MissingToolError(InputError):
    """The job needs a program, a library or a device that this machine lacks."""


class KernelFaultError(InputError):
    """The kernel cannot go on: an out-of-bounds access, a trap, a deadlock or an endless loop."""


class CyclestackWarning(UserWarning):
    """The result stands, with a caveat."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Give the next step for a misspelt name.

    >>> did_you_mean("a10", ["a100", "t4"])
    "did you mean 'a100'?"
    """
    choices = sorted(known)
    close = get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
