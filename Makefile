# Each target does its own set-up, in .venv/ and build/. It needs Python 3.11+ and a C compiler.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-pythons lint internals schema benchmarks clean

demo:
	PYTHON=$(PYTHON) bash examples/demo.sh

# A process has one libcuda, so the tests for a real GPU run apart from those on the stand-in.
test: .venv/ready
	$(BIN)/pytest --gpu -q
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile -m "not slow"

# Long builds, the manual's examples, sanitizers, a Dask cluster, other installers and other releases of cuda-tile.
test-slow: .venv/ready
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m slow

# The runtime's tests on other Pythons, with the one abi3 wheel.
test-pythons: .venv/ready
	bash .ci/other-pythons

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy examples/combine.py
	for pack in examples/*_pack; do $(BIN)/mypy $$pack/*.py $$pack/*_pack/*.py || exit; done

# The private names of cuda-tile that tilebuild uses, and that the installed release lacks.
internals: .venv/ready
	$(BIN)/python -m tilebuild.cutile.internals

schema: .venv/ready
	$(BIN)/python -m tilebuild.spec.keys >tilebuild/tile.schema.json

benchmarks: .venv/ready
	$(BIN)/pip install -q --group gpu matplotlib
	$(BIN)/python -m benchmarks

clean:
	rm -rf .venv build sample_pkg/build tilebuild/runtime/*.so

.venv/ready: pyproject.toml setup.py $(wildcard tilebuild/runtime/native/* tilebuild/bundle/*.h)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q 'pip>=25.1'
	$(BIN)/pip install -q -e '.[build,dask]' --group test --group lint
	if command -v nvidia-smi >/dev/null; then $(BIN)/pip install -q --group gpu; fi
	touch $@
