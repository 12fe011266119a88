"""The package works when installed elsewhere, and the manual's code runs."""

import re
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.cases import ROOT, lidar

pytestmark = pytest.mark.slow
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")] if CODE.search(page.read_text())
]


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
