"""pyGAM's side of the studies, with λ chosen by its grid search.

accuracy IN OUT ROWS   as accuracy.R does
speed IN ROWS REPEATS  prints the seconds that a fit with 40 splines takes, as JSON
"""

import json
import resource
import sys
import time

import numpy as np
from pygam import LinearGAM, s


def fitted(x, y, splines):
    return LinearGAM(s(0, n_splines=splines)).gridsearch(x[:, None], y, progress=False)


def accuracy(source, target, rows):
    bands = []
    for x, y in np.fromfile(source).reshape(-1, 2, int(rows)):
        model = fitted(x, y, 20)
        bands.append([model.predict(x), *model.confidence_intervals(x, 0.95).T])
    np.array(bands).tofile(target)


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
    {"accuracy": accuracy, "speed": speed}[sys.argv[1]](*sys.argv[2:])
