# Each target sets up .venv first, and rebuilds the kernels when they have changed.
BIN := .venv/bin
KERNELS := setup.py $(wildcard pmshrink/*.pyx pmshrink/_kernels/*/*)
# The tests run two at a time, so each keeps BLAS to one thread.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo test test-quick lint docs check-wheel check-floors clean

# make demo ARGS="patients.csv disease --event yes"
demo: .venv/installed
	$(BIN)/python examples/demo.py $(ARGS)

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
	$(BIN)/sphinx-build --fail-on-warning --quiet docs docs/_build/html

check-wheel: .venv/installed
	bash .ci/check-wheel $(BIN) highest

# The same, with the oldest version of each dependency that pyproject.toml allows.
check-floors: .venv/installed
	bash .ci/check-wheel $(BIN) lowest-direct

clean:
	rm -rf .venv build dist docs/_build docs/tutorials pmshrink/*.so pmshrink/_*.c

$(BIN)/uv:
	@sh .ci/make-venv

.venv/installed: pyproject.toml $(KERNELS) | $(BIN)/uv
	@sh .ci/check-compiler
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --reinstall-package pmshrink \
		--editable ".[dev]"
	@touch $@
