"""One R process that fits any number of models with mgcv."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers import r_command


class Mgcv:
    """mgcv in a process of its own. Without R, or on an error, answers are NaN.

    Each method takes R code that fits a model to a data frame `d`.
    """

    def __init__(self):
        command = r_command("mgcv", "mgcv.R")
        self._process = command and subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def seconds(self, code: str, data: pd.DataFrame) -> float:
        """The median time of warm fits."""
        return self._ask("time", code, data=data).item()

    def predictions(self, code: str, data: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
        """The mean of the response at each new row."""
        return np.broadcast_to(self._ask("predict", code, data=data, new=new), len(new))

    def close(self) -> None:
        if self._process:
            self._process.communicate()

    def _ask(self, request: str, code: str, **frames: pd.DataFrame) -> np.ndarray:
        if not self._process:
            return np.array([np.nan])
        with tempfile.TemporaryDirectory() as folder:
            for name, frame in frames.items():
                frame.to_csv(Path(folder, f"{name}.csv"), index=False)
            print(request, folder, code, sep="\t", file=self._process.stdin, flush=True)
            return np.array(self._process.stdout.readline().split(), dtype=float)
