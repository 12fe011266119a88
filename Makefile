# Each target sets up .venv on first use. To choose the interpreter: make PYTHON=/path/to/python

BIN := .venv/bin
PYENV := $(or $(PYENV_ROOT),$(HOME)/.pyenv)
CANDIDATES := python3.13 python3.12 python3 $(wildcard $(PYENV)/versions/3.13*/bin/python3 \
	$(PYENV)/versions/3.1[2-9]*/bin/python3)
PYTHON ?= $(shell for python in $(CANDIDATES); do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null \
	&& echo $$python && break; done)
# The tests and studies run one process a core, so BLAS must not spread out as well.
ONE_THREAD := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1

.PHONY: demo test lint docs docs-check check speed calibration defaults questions peaks sampling surfaces \
	families survival lags special sweep choices effects

demo: .venv/package
	$(BIN)/bayes-splines compare --out results

test: .venv/tools
	$(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Both take PAGES="tutorial lidar", to run only those pages.
docs: .venv/tools
	$(BIN)/python tools/knit.py $(PAGES)
	$(BIN)/zensical build --clean --strict

# Changes no page, and fails if the committed output is stale.
docs-check: .venv/tools
	$(BIN)/python tools/knit.py --check $(PAGES)
	$(BIN)/zensical build --clean --strict

# The manual's code, installs from a wheel, from git and at the floors, and the tests against NUTS.
check: .venv/tools
	$(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist worksteal -m slow tests

speed: .venv/tools .venv-pygam/ready
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.prediction

calibration: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.calibration

defaults: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.defaults

questions: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.questions

peaks: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.peaks

effects: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.effects --seed 1000

surfaces: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.surfaces

families: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.families

choices: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.folds shared fresh
	$(ONE_THREAD) $(BIN)/python -m benchmarks.false_structure
	$(ONE_THREAD) $(BIN)/python -m benchmarks.shared_noise
	$(ONE_THREAD) $(BIN)/python -m benchmarks.stability
	$(ONE_THREAD) $(BIN)/python -m benchmarks.forecasts

survival: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.survival

lags: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.lags

special: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.special
	$(BIN)/python -m benchmarks.real special

sweep: .venv/tools
	$(ONE_THREAD) $(BIN)/python -m benchmarks.sweep

sampling: .venv/tools
	$(BIN)/python -m benchmarks.sampling

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "No Python 3.12 or later found. Run: make PYTHON=/path/to/python" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/tools: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/package

# pyGAM pins an older SciPy.
.venv-pygam/ready: | $(BIN)/python
	$(BIN)/python -m venv --clear .venv-pygam
	.venv-pygam/bin/python -m pip install --quiet pygam
	@touch $@
