FUZZ_SECONDS ?= 60
FUZZ_FOLDER ?= build/fuzz
FUZZ_C := $(addprefix fuzz-,index journal pack events programs)
FUZZ_PYTHON := $(addprefix fuzz-,lists recordings archives darshan recorder dftracer tables documents words)
FUZZ_OPTIONS = -max_total_time=$(FUZZ_SECONDS) -timeout=60 -print_final_stats=1 -artifact_prefix=$(abspath $(FUZZ_FOLDER))/$@-

# Each target for FUZZ_SECONDS. Needs clang. An input that fails is left in FUZZ_FOLDER.
.PHONY: fuzz $(FUZZ_C) $(FUZZ_PYTHON)
fuzz: $(FUZZ_C) $(FUZZ_PYTHON)

$(FUZZ_PYTHON): build $(VENV)/.atheris
	$(BIN)/python -m tests.fuzz $(@:fuzz-%=%) $(FUZZ_FOLDER)/$@ $(FUZZ_OPTIONS)

fuzz-index: COPIER = native/copier/writing.c
fuzz-pack: COPIER = native/copier/*.c
fuzz-programs: LENGTH = 1024
fuzz-programs: LENGTH = 1024
$(FUZZ_C):
	mkdir -p $(FUZZ_FOLDER)/$@/corpus
	clang -g -O1 -D_GNU_SOURCE -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Inative/index -Inative/copier \
		tests/fuzz/$(@:fuzz-%=%).c native/index/*.c $(COPIER) -o $(FUZZ_FOLDER)/$@/fuzzer
	cd $(FUZZ_FOLDER)/$@ && ./fuzzer -max_len=$(or $(LENGTH),96) $(FUZZ_OPTIONS) corpus

$(VENV)/.atheris: $(VENV)/.dev
	$(BIN)/pip install --quiet atheris
	touch $@
