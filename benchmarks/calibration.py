"""Simulation-based calibration, and accuracy beside the peers: make calibration"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import accuracy, sbc, sbc_groups
from benchmarks.tables import markdown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=200, help="data sets for each sampler")
    parser.add_argument("--replicates", type=int, default=8, help="data sets for each setting")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.out.mkdir(exist_ok=True)
    with ProcessPoolExecutor() as pool:
        for models, picture in ((sbc.MODELS, "ranks.png"), (sbc_groups.MODELS, "ranks_groups.png")):
            ranks = sbc.run(pool, options.ranks, models)
            print(markdown(sbc.table(ranks)), flush=True)
            sbc.figure(ranks).savefig(options.out / picture, dpi=100)
        results = accuracy.run(pool, options.replicates)
        print(markdown(accuracy.table(results)))
    results.to_csv(options.out / "accuracy.csv", index=False)


if __name__ == "__main__":
    main()
