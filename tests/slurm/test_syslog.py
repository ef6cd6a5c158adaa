import socket

# Run in one node's mount namespace, so that /dev/log is the test's own socket there.
PRIVATE_DEV = """
mkdir /run/dev
mount -t tmpfs none /run/dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom /run/dev
ln -s "$0" /run/dev/log
mount --bind /run/dev /dev
"""


def test_a_node_logs_one_line_for_a_staged_job_and_none_for_another(cluster, data, request):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
        path = cluster.folder / "syslog"
        log.bind(str(path))
        path.chmod(0o666)
        cluster.on_node("n1", "sh", "-ec", PRIVATE_DEV, path)
        request.addfinalizer(lambda: cluster.on_node("n1", "umount", "--lazy", "/dev"))
        cluster.complete("true", "-wn1")
        job = cluster.submit(data.read, "-wn1", *data.staged)
        assert job.wait() == "COMPLETED"
        cluster.assert_clean()
        log.sendto(b"end", str(path))
        lines = [line.decode().partition(" stager: ")[2] for line in iter(lambda: log.recv(4096), b"end")]
    (line,) = filter(None, lines)
    assert line.startswith(f"job={job.id} uid=4241 staged_files=20 staged_bytes=")
    assert " hits=20 " in line
