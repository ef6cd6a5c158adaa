import gzip
import random
import shutil
import sys

import pytest

from stager.util.errors import StagerError
from tests.profiles.logs import LOGS, folder, log, read


@pytest.mark.parametrize("length", [0, 10, 600, 1328, 1400, 100_000, 600_000, -1])
def test_a_cut_log_gives_one_line(stager, tmp_path, length):
    cut = tmp_path / "cut.darshan"
    cut.write_bytes(log("malware").read_bytes()[:length])
    result = stager("plan", cut, "-o", tmp_path / "manifest", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert str(cut) in line
    assert not (tmp_path / "manifest").exists()


def test_damage_is_never_a_shorter_profile(tmp_path):
    whole, damaged, rng = log("mixed").read_bytes(), tmp_path / "damaged.darshan", random.Random(1)
    totals, refused = read(log("mixed")).totals, 0
    for place in [*range(0, 112, 8), *range(176, 208, 8), 1072, *rng.sample(range(1328, len(whole) - 8), 40)]:
        damaged.write_bytes(whole[:place] + rng.choice([bytes(8), rng.randbytes(8)]) + whole[place + 8 :])
        try:
            assert read(damaged).totals == totals, place
        except StagerError as error:
            assert str(damaged) in str(error)
            refused += 1
    assert refused >= 40


def test_one_bad_log_among_good_ones_is_named(tmp_path):
    logs = shutil.copytree(folder("dataloader"), tmp_path / "logs")
    bad = sorted(logs.glob("*.darshan"))[2]
    bad.write_bytes(bad.read_bytes()[:-100])
    with pytest.raises(StagerError, match=f"{bad.name}: the log is cut short"):
        read(logs)


def test_a_cut_zip(tmp_path):
    (tmp_path / "a.darshan.gz").write_bytes(gzip.compress(log("mixed").read_bytes())[:5000])
    with pytest.raises(StagerError, match=r"a\.darshan\.gz: the log is damaged"):
        read(tmp_path)


def test_bzip2_names_the_cure():
    with pytest.raises(StagerError, match="darshan-convert"):
        read(log("bzip2"))


def test_without_pydarshan_only_logs_fail(monkeypatch, dataset):
    monkeypatch.setitem(sys.modules, "darshan", None)
    with pytest.raises(StagerError, match="needs PyDarshan"):
        read(LOGS / "mixed")
    assert read(dataset(5).root).totals.files == 5
