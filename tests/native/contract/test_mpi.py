import os

from stager import load_profile
from tests.support.needs import need

PYTHON = "/usr/bin/python3"
MPI = {
    **dict.fromkeys(("OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"), "1"),
    **{"OMPI_MCA_rmaps_base_oversubscribe": "1", "OMPI_MCA_btl": "self,vader", "OMPI_MCA_pml": "ob1"},
    **{"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_io": "ompio"},
}
# Open MPI does a non-blocking read with aio_read.
JOB = """
import sys
from mpi4py import MPI
world, data = MPI.COMM_WORLD, bytearray(3)
file = MPI.File.Open(world, sys.argv[1], MPI.MODE_RDONLY)
world.Barrier()
if world.rank == 0:
    with open(sys.argv[1], "r+") as writer:
        writer.write("new")
world.Barrier()
file.Iread_at(0, data).Wait()
if everyone := world.gather(data.decode()):
    print(*everyone)
file.Close()
"""


def test_asynchronous_reads_follow_a_rewrite_and_are_recorded(stager, manifest, dest, tmp_path):
    need(os.path.exists("/usr/lib/python3/dist-packages/mpi4py"), "Debian's openmpi-bin and python3-mpi4py")
    file = tmp_path / "data"
    file.write_text("old")
    command = ("mpirun", "-n", "2", PYTHON, "-c", JOB, file)
    staged = stager("run", "--manifest", manifest([file]), "--dest", dest, "--wait", "all", "--", *command, env=MPI)
    assert staged.stdout == "new new\n"
    assert "served 2 of 2" in staged.stderr
    stager("record", "-o", tmp_path / "recording", "--", *command, env=MPI)
    assert load_profile(tmp_path / "recording").filter(file=str(file)).totals["bytes_read"] == 6
