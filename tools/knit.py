"""Run the manual's code, and write what it prints and draws into its pages: make docs

After a block of Python, a block titled "Output" gets what was printed, and each image in `output/`
gets the next figure. Pages with neither are left alone. Name some pages to knit just those.
"""

import contextlib
import io
import re
import sys
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

import bayes_splines as bs

DOCS = Path(__file__).parents[1] / "docs"
STEP = re.compile(r"^```python\n(.*?)^```\n(.*?)(?=^```python\n|\Z)", re.MULTILINE | re.DOTALL)
OUTPUT = re.compile(r'^```text title="Output"\n.*?^```', re.MULTILINE | re.DOTALL)
IMAGE = re.compile(r"\]\((output/[\w-]+\.png)\)")


def run(code, names, page):
    """What the code prints, after any of our warnings, as a user would see them."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as printed,
        warnings.catch_warnings(record=True) as caught,
    ):
        exec(compile(code, page.name, "exec"), names)
    lines = [f"FitWarning: {each.message}" for each in caught if each.category is bs.FitWarning]
    return "".join(f"{line.rstrip()}\n" for line in lines + printed.getvalue().splitlines())


def knit(page):
    names = {}

    def step(found):
        code, prose = found.groups()
        printed = run(code, names, page)
        if images := IMAGE.findall(prose):
            for image, number in zip(images, plt.get_fignums(), strict=True):
                plt.figure(number).savefig(page.parent / image, dpi=110)
        plt.close("all")
        prose = OUTPUT.sub(lambda _: f'```text title="Output"\n{printed}```', prose)
        return f"```python\n{code}```\n{prose}"

    text = page.read_text(encoding="utf-8")
    if OUTPUT.search(text) or IMAGE.search(text):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            page.write_text(STEP.sub(step, text), encoding="utf-8")


if __name__ == "__main__":
    plt.switch_backend("agg")
    for page in sys.argv[1:] or sorted(DOCS.glob("*.md")):
        knit(Path(page).resolve())
