PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WORKERS ?= 2

.PHONY: demo test test-quick lint build bench clean prerequisites

demo: build
	$(BIN)/stager demo

# tests/scopes.py sets the groups and their order.
PYTEST = $(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadgroup --no-loadscope-reorder

test: build $(VENV)/.dev
	$(PYTEST) $(ARGS)

test-quick: build $(VENV)/.dev
	$(PYTEST) $$($(BIN)/python -m tests.scopes) $(ARGS)

bench: build $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: build $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiles the C parts and puts them, with the policies and configs, into stager/bundled.
# The Python is compiled as pip would, since a job waits while it loads.
build: $(VENV)/.installed
	$(BIN)/cmake -S . -B build --log-level=WARNING -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_INSTALL_MESSAGE=NEVER \
		-DPython_EXECUTABLE=$(abspath $(BIN))/python \
		-DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF -DCMAKE_COMPILE_WARNING_AS_ERROR=$(if $(WERROR),ON,OFF) >/dev/null
	$(BIN)/cmake --build build -- --no-print-directory -s
	$(BIN)/cmake --install build --prefix $(CURDIR) >/dev/null
	install stager/bundled/stager-parent $(BIN)/stager
	$(BIN)/python -m compileall -q stager

EDITABLE := $(BIN)/pip install --quiet --config-settings editable.mode=inplace --config-settings wheel.cmake=false -e

prerequisites:
	@command -v $(firstword $(CC)) >/dev/null || \
		{ echo "No C compiler ($(CC)): install build-essential or gcc, or load a compiler module." >&2; exit 1; }
	@test -e $(VENV)/.installed || $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null || \
		{ echo "$(PYTHON) is missing or older than 3.10: name another, as in 'make PYTHON=python3.11'." >&2; exit 1; }
	@test -e $(VENV)/.installed || $(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || \
		{ echo "$(PYTHON) cannot make a virtual environment: install python3-venv, or name another with PYTHON=." >&2; exit 1; }

$(VENV)/.installed: pyproject.toml | prerequisites
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip cmake
	$(EDITABLE) .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(EDITABLE) '.[dev]'
	touch $@

clean:
	rm -rf build dist stager/bundled stager/store/bindings.py $(VENV)

-include tests/*.mk
