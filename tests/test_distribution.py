"""The package works when installed elsewhere, and the manual's code runs."""

import os
import re
import shutil
import site
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

from tests.cases import MOTORCYCLE, ROOT, lidar

pytestmark = pytest.mark.slow
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TEXTS = {page: page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
# `make docs` runs those that show their output.
PAGES = [page for page, text in TEXTS.items() if CODE.search(text) and '"Output"' not in text]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_command(source, tmp_path):
    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, capture_output=True, text=True
        ).stdout

    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
        (target,) = tmp_path.glob("dist/*.whl")
    run(sys.executable, "-m", "venv", "env")
    run("env/bin/pip", "install", "--no-deps", target)
    # The dependencies are borrowed from this environment, without its editable copy of the package.
    packages = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "env"}))
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    assert run("env/bin/python", "-c", "import bayes_splines as bs; print(bs.__file__)").startswith(
        str(packages)
    )
    assert "Bayes, varying noise" in run("env/bin/bayes-splines", "compare", "--out", "out")
    assert (tmp_path / "out/bands.png").exists()


@pytest.mark.filterwarnings("ignore::bayes_splines.FitWarning")
@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_code_in_the_manual_runs(page, tmp_path, monkeypatch):
    code = "\n".join(CODE.findall(page.read_text()))
    if "datasets.lidar" in code:
        lidar()
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(compile(code, str(page), "exec"), namespace)
    assert "bs" in namespace


def test_the_declared_floors_work_on_the_oldest_python(tmp_path):
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*map(str, pyenv.glob("versions/3.12*/bin/python3")), shutil.which("python3.12")]
    if found[0] is None:
        pytest.skip("Python 3.12 is not installed")
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    floors = [each.split(",")[0].replace(">=", "==") for each in declared]
    subprocess.run([found[0], "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", ROOT, *floors], check=True)
    MOTORCYCLE.to_csv(tmp_path / "data.csv", index=False)
    MOTORCYCLE.to_excel(tmp_path / "data.xlsx", index=False)
    MOTORCYCLE.assign(g=["a"] + ["a", "b"] * 66).to_stata(tmp_path / "data.dta")

    def run(*arguments):
        return subprocess.check_output([tmp_path / "bin/bayes-splines", *arguments], cwd=tmp_path)

    assert b"g[b]" in run("fit", "data.dta", "accel ~ times + g", "--out", "out")
    run("fit", "data.xlsx", "accel ~ s(times)", "--sigma", "s(times)", "--out", "out")
    for saved in ("out/fit.nc", ROOT / "tests/references/format_1/exact.nc"):
        assert run("predict", saved, "data.csv").count(b"\n") == 134
