"""`cyclestack.diff`."""

import os

from cyclestack.explore.difference import Difference, difference
from cyclestack.report.result_file import load
from cyclestack.sim.profile import Profile


def diff(before: Profile | str | os.PathLike[str], after: Profile | str | os.PathLike[str]) -> Difference:
    """Tell what changed between two profiles or saved results: by kernel, stack component and instruction.

    Where the code differs, rows are source lines.
    """
    return difference(*(each if isinstance(each, Profile) else load(each) for each in (before, after)))
