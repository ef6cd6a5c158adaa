DEBIAN_13 ?= /var/tmp/stager-debian-13

# The Slurm tests on Slurm 24.11. Needs root and debootstrap.
.PHONY: test-slurm-24.11
test-slurm-24.11: build $(VENV)/.dev
	tests/slurm/in-debian.sh trixie $(DEBIAN_13) $(BIN)/pytest -o 'python_files=test_*.py since_*.py' tests/slurm $(ARGS)

# Two nodes with cgroup v2 and real NFS, emulated and so too slow for CI. tests/vm/in-vm.sh says what it needs.
# Every user must be able to read this checkout. ARGS may choose among end, cancel, oom, outputs and hang.
.PHONY: test-vm
test-vm: build $(VENV)/.dev
	$(BIN)/stager slurm install --prefix build/vm --scratch /var/tmp/stager-vm/local >build/vm-plugstack.conf
	tests/vm/in-vm.sh $(BIN)/python -um tests.vm.two_nodes build/vm-plugstack.conf $(ARGS)
