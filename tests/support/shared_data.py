"""Public measurements that lie beside the checkout and are not part of the project."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]


def shared(relative):
    path = REPOSITORY.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"needs the public measurements in ../shared/{relative}", allow_module_level=True)
    return path
