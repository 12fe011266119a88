"""Running the peers, each in its own process. A peer that is not installed is left out."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent


@cache
def r_command(package: str, script: str) -> list[str] | None:
    """How to run one of the R scripts here, if R has the package.

    It gets one BLAS thread, on which mgcv is fastest.
    """
    if shutil.which("Rscript") is None:
        return None
    probe = subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True)
    if probe.returncode:
        return None
    return ["env", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1", "Rscript", str(HERE / script)]


def pygam_command() -> list[str] | None:
    """How to run pyGAM, which pins an older SciPy and so lives in an environment of its own."""
    python = Path(os.environ.get("PYGAM_PYTHON", HERE.parents[1] / ".venv-pygam/bin/python"))
    return [str(python), str(HERE / "run_pygam.py")] if python.exists() else None
