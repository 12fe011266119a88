"""Where compiled code is kept, even for a user who can write in no folder but a temporary one."""

import atexit
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


def compiled(**options: Any) -> Callable[[Any], Any]:
    """`numba.njit`, cached on disk if there is anywhere to write."""
    import numba

    def decorate(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(**options)(function)

    return decorate


def prepare_for_pymc() -> None:
    """PyTensor writes in the home folder as it is imported, so call this before."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if "pytensor" not in sys.modules and "compiledir" not in flags and not _writable("~/.pytensor"):
        folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"base_compiledir={folder},{flags}"


def _writable(folder: str) -> bool:
    try:
        Path(folder).expanduser().mkdir(exist_ok=True)
        tempfile.TemporaryFile(dir=Path(folder).expanduser()).close()
    except (OSError, RuntimeError):
        return False
    return True
