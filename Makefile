# Each target sets up .venv first, and rebuilds the kernels when they have changed.
BIN := .venv/bin
KERNELS := setup.py $(wildcard pmshrink/*.pyx pmshrink/*.pxd) $(shell find pmshrink/_kernels -type f)
# For jobs that run side by side: BLAS's idle threads spin on the other job's core.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# With worksteal, neighbouring tests share a process and its compiled models, and neither process
# idles at the end.
PYTEST := $(ONE_THREAD) $(BIN)/pytest -n 2 --dist worksteal
# Without bytecode, each process that a test starts would compile pmshrink's sources again.
unexport PYTHONDONTWRITEBYTECODE
# .ci/run empties this: Python then compiles just the modules that the checks import.
BYTECODE := --compile-bytecode

.PHONY: demo test test-quick lint docs wheel check-wheel check-floors clean

# make demo ARGS="patients.csv disease --event yes --report study.html"
demo: .venv/installed
	$(BIN)/pmshrink $(ARGS)

test: .venv/installed
	$(PYTEST) $(ARGS)

test-quick: .venv/installed
	$(PYTEST) -m "not sampling" $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed
	$(ONE_THREAD) $(BIN)/sphinx-build --fail-on-warning --quiet docs docs/_build/html

# Builds the sdist, and from it the wheel.
wheel: .venv/installed
	rm -rf dist
	$(BIN)/uv build --quiet --python $(BIN)/python --out-dir dist

check-wheel: wheel
	bash .ci/check-wheel $(BIN) highest

# The same, with the oldest version of each dependency that pyproject.toml allows.
check-floors: wheel
	bash .ci/check-wheel $(BIN) lowest-direct

clean:
	rm -rf .venv build dist docs/_build docs/tutorials pmshrink/*.so pmshrink/_*.c

$(BIN)/uv:
	@sh .ci/make-venv

.venv/installed: pyproject.toml $(KERNELS) | $(BIN)/uv
	@sh .ci/check-compiler
	$(BIN)/uv pip install --python $(BIN)/python $(BYTECODE) --reinstall-package pmshrink \
		--editable ".[dev]"
	@touch $@
