"""`python -m cyclestack`."""

from cyclestack.cli import main

main()
