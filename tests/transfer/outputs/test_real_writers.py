import re
from pathlib import Path

import pytest

from tests.support.commands import run

WRITERS = Path(__file__).with_name("writers.py")


@pytest.mark.timeout(900)
def test_frameworks_save_rotate_and_resume_as_in_a_plain_folder(stager, torch_python, under, final, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    for steps in (3, 6):
        options = {"env": {"HF_HUB_OFFLINE": 1}, "cwd": tmp_path, "timeout": 400}
        expected = run(torch_python, WRITERS, plain, steps, **options)
        staged = stager(*under, torch_python, WRITERS, "$STAGER_OUTPUTS", steps, **options)
        loaded = [re.findall(r"(?m)^loaded.*", done.stdout) for done in (staged, expected)]
        assert loaded[0] == loaded[1] and len(loaded[0]) == 5 and "stager: warning" not in staged.stderr
        names = [sorted(str(path.relative_to(root)) for path in root.rglob("*")) for root in (final, plain)]
        assert names[0] == names[1]
    assert sorted(path.name for path in (final / "hf").iterdir()) == ["checkpoint-5", "checkpoint-6"]
