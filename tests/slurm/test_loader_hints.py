"""The plugin's jobs get prefetch hints from an unchanged DataLoader too."""

from tests.support.commands import tool
from tests.support.needs import need

JOB = """
import glob, os, sys, torch
paths = glob.glob(sys.argv[1] + "/*.bin")
list(torch.utils.data.DataLoader(paths, 8, shuffle=True, collate_fn=lambda batch: [open(p).read() for p in batch]))
with open(os.environ["STAGER_JOB"] + "/queue/ring", "rb") as ring:
    print("hints:", int.from_bytes(ring.read(8), sys.byteorder) // 16)
"""


def test_a_step_hints_all_but_its_first_batch(cluster):
    need(tool("python"), "PyTorch in the prefix that STAGER_TEST_TOOLS names")
    folder = cluster.new_folder()
    for number in range(64):
        (folder / f"{number}.bin").write_text("sample")
    (folder / "job.py").write_text(JOB)
    body = f"srun {tool('python')} {folder}/job.py {folder} >hints"
    job = cluster.submit(body, "-wn1", f"--stage-profile={folder}/")
    assert job.wait() == "COMPLETED"
    assert (job.folder / "hints").read_text() == "hints: 56\n"
