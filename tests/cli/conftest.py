"""Running the command line in an empty folder."""

import pytest

from bayes_splines.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """A function of the arguments, which gives the exit status, the output and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run
