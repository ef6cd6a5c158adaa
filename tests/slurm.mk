DEBIAN_13 ?= /var/tmp/stager-debian-13

# The Slurm tests on Slurm 24.11. Needs root and debootstrap.
.PHONY: test-slurm-24.11
test-slurm-24.11: build $(VENV)/.dev
	tests/slurm/in-debian.sh trixie $(DEBIAN_13) $(BIN)/pytest tests/slurm $(ARGS)
