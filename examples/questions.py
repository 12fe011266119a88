"""Where a curve falls, turns, crosses and breaks: python examples/questions.py [FOLDER]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

import bayes_splines as bs


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    data = bs.datasets.motorcycle()

    constant = bs.fit("accel ~ s(times)", data, seed=1)
    print(constant.check())
    constant.check().plot()[0].figure.savefig(folder / "check.png", dpi=110)

    fit = bs.fit("accel ~ s(times)", data, sigma="s(times)", seed=1)
    curve = fit.curve("times")
    trough, rebound = curve.trough(), curve.crossing(-50, direction="up")
    print(curve.regions(), trough, curve.peak(), rebound, sep="\n\n")

    figure, axes = plt.subplots(2, 2, figsize=(11, 7.5), layout="constrained")
    curve.derivative().plot(axes[0, 0], simultaneous=True)
    curve.plot(axes[0, 1], regions=True)
    trough.plot(axes[1, 0])
    fit.curve("times", of="sigma").plot(axes[1, 1])
    figure.savefig(folder / "questions.png", dpi=110)

    sticks = {f"{n} breaks": bs.fit(f"accel ~ breaks(times, n={n})", data, seed=1) for n in (2, 3)}
    print(sticks["3 breaks"].changepoints())
    print(bs.compare({"line": bs.fit("accel ~ times", data), **sticks, "smooth": constant}))
    sticks["3 breaks"].plot().figure.savefig(folder / "breaks.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "results"))
