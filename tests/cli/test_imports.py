import subprocess
import sys

import pytest


@pytest.mark.parametrize("arguments", [["--version"], ["run", "--help"], ["record", "--help"]])
def test_no_other_command_is_imported_and_nothing_slow(arguments):
    script = "import sys, stager.cli; stager.cli._parser(sys.argv[1:]); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    modules = set(output.splitlines()[-1].split())
    assert "stager.cli" in modules
    assert not modules & {"stager.cli.plan", "numpy", "pandas", "rich"}
