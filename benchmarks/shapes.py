"""Test functions on 0 to 1. The defaults were settled on `SETTLED`, and never tuned on `FRESH`."""

import numpy as np

SMOOTH = {
    "line": lambda x: x,
    "arch": lambda x: np.sin(np.pi * x),
    "exponential": lambda x: np.exp(2 * x),
    "two humps": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    "sine": lambda x: np.sin(2 * np.pi * x),
    "five cycles": lambda x: np.sin(10 * np.pi * x),
    "cubed sine": lambda x: np.sin(2 * np.pi * x**3) ** 3,
    "logistic": lambda x: 1 / (1 + np.exp(-20 * (x - 0.5))),
    "bump": lambda x: x + 2 * np.exp(-((16 * (x - 0.5)) ** 2)),
    "doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2 * np.pi * 1.125 / (x + 0.125)),
}
SETTLED = SMOOTH | {
    "step": lambda x: (x > 0.45) + x / 2,
    "corner": lambda x: np.minimum(x / 0.35, (1 - x) / 0.65),
    "onset": lambda x: np.exp(-(((x - 0.3) / np.where(x < 0.3, 0.06, 0.25)) ** 2) / 2),
    "HeaviSine": lambda x: 4 * np.sin(4 * np.pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x),
    "quartic": lambda x: (x - 0.1) * (x - 0.45) * (x - 0.6) * (x - 0.97),
    "logarithm": lambda x: np.log(x + 0.03),
    "growing wave": lambda x: x**2 * np.sin(7 * np.pi * x),
    "dip and spike": lambda x: np.exp(-40 * abs(x - 0.71)) - np.exp(-(((x - 0.3) / 0.07) ** 2)),
    "plateau": lambda x: np.clip(4 * x - 1.1, 0, 1),
    "sawtooth": lambda x: 1.7 * x % 1,
    "four cycles": lambda x: np.cos(8 * np.pi * x) - x,
}
FRESH = {
    "saturation": lambda x: x / (x + 0.15),
    "damped wave": lambda x: np.exp(-4 * x) * np.cos(9 * np.pi * x),
    "uneven peaks": lambda x: 1 / (1 + (25 * (x - 0.22)) ** 2) + 1 / (1 + (6 * (x - 0.7)) ** 2),
    "hinge": lambda x: np.maximum(x - 0.62, 0),
    "pulse": lambda x: (abs(x - 0.55) < 0.17) + x**2,
    "three cycles": lambda x: np.sin(6 * np.pi * x + 1) + 2 * x,
}


def standardized(name, x):
    """A function at x, scaled to a standard deviation of 1."""
    function = (SETTLED | FRESH)[name]
    return function(x) / function(np.linspace(0, 1, 1001)).std()
