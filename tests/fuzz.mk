FUZZ_SECONDS ?= 60
FUZZ_FOLDER ?= build/fuzz
FUZZ_PYTHON := $(addprefix fuzz-,manifest recording saved-recording pack-index)
FUZZ_OPTIONS = -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=$(abspath $(FUZZ_FOLDER))/$@-

# Each parser for FUZZ_SECONDS. Needs clang. An input that fails is left in FUZZ_FOLDER.
.PHONY: fuzz fuzz-index $(FUZZ_PYTHON)
fuzz: fuzz-index $(FUZZ_PYTHON)

$(FUZZ_PYTHON): build $(VENV)/.atheris
	$(BIN)/python -m tests.fuzz $(@:fuzz-%=%) $(FUZZ_FOLDER)/$@ $(FUZZ_OPTIONS)

fuzz-index:
	mkdir -p $(FUZZ_FOLDER)/$@
	clang -g -O1 -D_GNU_SOURCE -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Inative/index \
		tests/fuzz/index.c native/index/*.c native/copier/writing.c -o $(FUZZ_FOLDER)/index-fuzzer
	cd $(FUZZ_FOLDER) && ./index-fuzzer -max_len=96 $(FUZZ_OPTIONS) $@

$(VENV)/.atheris: $(VENV)/.dev
	$(BIN)/pip install --quiet atheris
	touch $@
