"""Each page's code blocks, run in order in a sandbox. A block or command that is not run must be listed here."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from stager.cli import _parser
from stager.slurm.options import check_option
from tests.manual.pages import PAGES, blocks, code_spans
from tests.manual.sandbox import Sandbox, make_data
from tests.sources.objects.conftest import fake  # noqa: F401 (no S3 client finds any other server)
from tests.support.interface import plugin_options
from tests.support.jobs import warnings_in
from tests.support.names import is_test

# By how they start. These need more than a sandbox, and another test does the same.
RUN_ELSEWHERE = {
    "DFTRACER_ENABLE=1": "profiles/real_traces::dftracer_and_the_recorder_agree_on_each_file",
    "stager plan traces/": "profiles/real_traces::a_rerun_is_served_from_the_plan",
    "stager report recorder-logs": "profiles/real_traces::a_report_names_the_tracer_and_compares_two_traces",
    "make demo": "cli/plan_command::demo_serves_hits_and_leaves_nothing",
    "make bench": "benchmarks/harness::benchmark_runs_to_its_table",
    "python -m benchmarks": "benchmarks/harness::benchmark_runs_to_its_table",
    "pip install": "packaging/installing::demo_runs_from_the_wheel",
    "python3 -m venv /opt/stager": "packaging/installing::demo_runs_from_the_wheel",
    "/opt/stager/bin/stager slurm": "slurm/install::it_prints_one_optional_line_and_exports_only_spanks_symbols",
    "srun stager calibrate": "calibration/calibrate::a_calibration_finds_the_emulated_delays_and_leaves_nothing",
    "srun stager run": "slurm/without_plugin::tasks_on_a_node_share_one_mirror_and_the_last_one_out_cleans_up",
    "PrologFlags=Contain": "slurm/failures::a_site_with_no_extern_step_is_told_what_to_set",
    "stager status 4711": "slurm/status_and_doctor::status_shows_each_node_during_and_after_the_job",
    "#SBATCH --stage-policy=small-files": "slurm/history::the_same_script_twice_opens_each_source_file_once",
    "#SBATCH --stage-outputs=": "slurm/outputs::inputs_and_outputs_are_staged_together",
    "python train.py --output_dir": "outputs/real_writers::frameworks_save_rotate_and_resume_as_in_a_plain_folder",
    "#SBATCH --nodes=64": "slurm/broadcast::the_source_is_read_once",
    "#SBATCH --stage-manifest=/lustre/imagenet.pack": "slurm/broadcast::the_source_is_read_once",
    '{"s3": {"endpoint_url"': "objects/credentials::storage_options_are_used_and_not_kept",
}
NOT_RUN = {
    "make test": "it is what runs this",
    "Darshan logs, recordings,": "a diagram",
    "stager: staged 10,000": "sample output, whose wording is compared with that of the command before it",
}

# What a Python block takes for granted, and what must hold after it.
AROUND_PYTHON = {
    "frame = stager.predict(": ("", "assert len(frame) == len(paths)"),
    "import stager\n\nwith stager.open(": ("decode = bytes.decode", "assert image == 'picture'"),
    "with stager.profile(": (
        "import itertools; batches, train = iter(paths), lambda path: open(path).read()",
        "assert frames.files.path.str.endswith('.JPEG').sum() == 5",
    ),
    "import stager\n\nrun = stager.load_profile(": ("", "assert run.totals.reads >= len(paths)"),
    "from stager.torch import": (
        "import torch, torch.distributed as group; from torch.utils.data import *\n"
        "group.init_process_group('gloo', store=group.HashStore(), rank=0, world_size=1)\n"
        "dataset = TensorDataset(torch.arange(len(paths))); dataset.samples = [(path, 0) for path in paths]",
        "assert sorted(int(number) for (batch,) in loader for number in batch) == list(range(len(paths)))",
    ),
    "for path in stager.prefetch(": ("loaded = []; load = loaded.append", "assert loaded == paths"),
}
# Where a file that the manual shows is saved, and a command that reads it.
FILES = {
    "description: the training images": ("mine.yaml", "stager plan LOG --policy mine.yaml"),
    "# ~/.config/stager/config.yaml": ("~/.config/stager/config.yaml", "stager run --profile LOG -- python train.py"),
    "stager-manifest 1": ("shown.manifest", "stager show shown.manifest"),
}
TABLES = [RUN_ELSEWHERE, NOT_RUN, AROUND_PYTHON, FILES]


def entry(table, text):
    return next((value for start, value in table.items() if text.startswith(start)), None)


def wording(output):
    return [re.sub(r"\d[\d,.]*", "N", line) for line in output.splitlines()]


def commands(block):
    """Each with the output that is shown for it."""
    text = block.text.replace("\\\n", "")
    if block.language == "console":
        return [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    return [(line, "") for line in text.splitlines() if line and not line.startswith("# ")]


def check_spelling(command):
    for name, value in re.findall(r"--stage-(\w+)=(\S+)", command):
        assert f"--stage-{name}" in plugin_options()
        check_option(name, value)
    if match := re.match(r"(?:srun |\S*/)?stager ([^>]*)", command):
        words = shlex.split(match[1], comments=True)
        _parser(words).parse_args(words)


def run_command(sandbox, command, shown=""):
    if entry(RUN_ELSEWHERE | NOT_RUN, command):
        check_spelling(command)
        return ""
    assert not command.startswith("#"), f"say which test covers {command}"
    if "s3://" in command:
        command = f"SAMPLES=objects {command}"
    output = sandbox.shell(command).stderr
    assert [line for line in warnings_in(output) if "parent" not in line] == []  # the log is a lone worker's
    assert set(wording(shown)) <= set(wording(output)), output
    if "--outputs" in command:
        assert "drained" in output, output
    elif "stager run" in command and "learning:" not in output:
        assert "(100%) from local copies" in output, f"{command}\n{output}"
    return output


def run_python(sandbox, block, python):
    around = entry(AROUND_PYTHON, block.text)
    assert around, f"say what this needs:\n{block.text}"
    start = "import os, stager; paths = open(os.environ['SAMPLES']).read().split()"
    (sandbox.work / "block.py").write_text("\n".join([start, around[0], block.text, around[1]]))
    assert not warnings_in(sandbox.shell(f"stager run --manifest plan.txt -- {shlex.quote(python)} block.py").stderr)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return make_data(tmp_path_factory.mktemp("manual"))


@pytest.fixture
def sandbox(root, tmp_path, fake):  # noqa: F811
    fake.objects["imagenet/train/n01440764/18.jpg"] = b"picture"
    (tmp_path / "objects").write_text("s3://bucket/imagenet/train/n01440764/18.jpg")
    return Sandbox(root, tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_page(page, sandbox, request):
    output = ""
    for block in blocks(page):
        if block.language in ("sh", "bash", "console"):
            for command, shown in commands(block):
                output = run_command(sandbox, command, shown)
        elif block.language == "python":
            run_python(
                sandbox, block, request.getfixturevalue("torch_python") if "torch" in block.text else sys.executable
            )
        elif file := entry(FILES, block.text):
            path = sandbox.work / Path(file[0]).expanduser()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(sandbox.moved(block.text))
            run_command(sandbox, file[1])
        else:
            assert entry(RUN_ELSEWHERE | NOT_RUN, block.text), f"run this, or say why not:\n{block.text}"
            if block.text.startswith("stager: "):
                for shown, real in zip(wording(block.text), wording(output)[-2:], strict=True):
                    assert shown.split()[:6] == real.split()[:6]


def test_the_tables_hold_nothing_stale():
    manual = "\n".join(text for page in PAGES for text in [*code_spans(page), *(block.text for block in blocks(page))])
    assert [start for table in TABLES for start in table if start not in manual] == []
    assert [name for name in RUN_ELSEWHERE.values() if not is_test(name)] == []
