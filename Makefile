PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint build bench clean

demo: build
	$(BIN)/stager demo

test: build $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

bench: build $(VENV)/.dev
	$(BIN)/python -m benchmarks $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiles the C parts and puts them, with the policies and configs, into stager/bundled.
build: $(VENV)/.installed
	$(BIN)/cmake -S . -B build --log-level=WARNING -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_INSTALL_MESSAGE=NEVER \
		-DCMAKE_COMPILE_WARNING_AS_ERROR=$(if $(WERROR),ON,OFF) >/dev/null
	$(BIN)/cmake --build build -- --no-print-directory -s
	$(BIN)/cmake --install build --prefix $(CURDIR) >/dev/null

EDITABLE := $(BIN)/pip install --quiet --config-settings editable.mode=inplace --config-settings wheel.cmake=false -e

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip cmake
	$(EDITABLE) .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(EDITABLE) '.[dev]'
	touch $@

clean:
	rm -rf build dist stager/bundled $(VENV)

-include tests/*.mk
