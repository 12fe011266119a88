"""run_pygam.py speed IN ROWS REPEATS: time pyGAM's grid search on 40 splines, as JSON."""

import json
import resource
import sys
import time

import numpy as np
from pygam import LinearGAM, s


def fitted(x, y, splines):
    return LinearGAM(s(0, n_splines=splines)).gridsearch(x[:, None], y, progress=False)


def speed(source, rows, repeats):
    x, y = np.fromfile(source).reshape(2, int(rows))
    seconds = []
    for _ in range(int(repeats)):
        start = time.perf_counter()
        fitted(x, y, 40)
        seconds.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"seconds": float(np.median(seconds)), "megabytes": peak}))


if __name__ == "__main__":
    speed(*sys.argv[2:])
