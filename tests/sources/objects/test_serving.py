from pathlib import Path

STEP = ("--manifest", "m", "--wait", "all", "--check", "step")


def test_files_and_urls_share_a_manifest(fake, listing, job, tmp_path):
    fake.objects = {"a.txt": b"object"}
    Path("b").write_text("file")
    listing(["s3://bucket/a.txt", tmp_path / "b"])
    done = job(
        """
        import sys
        copy = stager.resolve(b"S3://bucket/a.txt")
        print(open(copy).read(), copy[-4:], open("b").read(), stager.open("s3://bucket/a.txt").name)
        print(stager.resolve("s3://bucket/other"), "fsspec" in sys.modules)
    """,
        *STEP,
    )
    assert done.stdout == "object b'.txt' file s3://bucket/a.txt\ns3://bucket/other False\n"
    assert (done.stats["hits"], len(fake.requests)) == (3, 1)


def test_the_agent_checks_all_copies_with_one_listing_at_a_new_step(fake, listing, stager):
    fake.objects = {f"d/{n}": b"old" for n in range(100)}
    listing(f"s3://bucket/{key}" for key in fake.objects)
    stager("stage", "m", "--dest", "dest")
    fake.objects["d/7"] = b"new"
    fake.requests.clear()
    assert "1 copied now" in stager("stage", "m", "--dest", "dest").stderr
    assert fake.requests == [("LIST", ""), ("HEAD", "d/7"), ("GET", "d/7")]


def test_a_change_is_seen_from_the_next_step_and_a_given_path_stays(listing, job, tmp_path):
    Path("a").write_text("old")
    listing([url := f"file://{tmp_path}/a"])
    done = job(
        f"""
        copy = stager.resolve("{url}")
        open("a", "w").write("new")
        print(stager.open("{url}").read())
        stager.client.resolver.job_index().begin_step()
        print(stager.open("{url}").read())
        while stager.resolve("{url}") != copy:
            assert open(copy).read() in ("old", "new")
        print(open(copy).read())
    """,
        *STEP,
    )
    assert done.stdout.split() == ["old", "new", "new"]


def test_check_open_asks_at_every_open(fake, listing, job):
    fake.objects = {"a": b"1"}
    listing(["s3://bucket/a"])
    code = "for _ in range(3): stager.open('s3://bucket/a').close()"
    done = job(code, "--manifest", "m", "--wait", "all", "--check", "open")
    assert (done.stats["hits"], fake.count("HEAD"), fake.count("GET")) == (3, 3, 1)


def test_a_copy_that_cannot_be_checked_is_kept_but_not_served(fake, listing, stager, python):
    fake.objects = {"a": b"1"}
    listing(["s3://bucket/a"])
    stager("stage", "m", "--dest", "dest")
    resolve = "print(stager.Resolver('m', 'dest')('s3://bucket/a'))"
    fake.status = 403
    assert python(resolve).stdout == "s3://bucket/a\n"
    fake.status = None
    assert Path(python(resolve).stdout.strip()).read_bytes() == b"1"


def test_the_job_sees_its_own_write(s3, listing, job):
    s3.put({"a": b"old"})
    listing([url := f"{s3.root}/a"])
    done = job(f"""
        with stager.open("{url}", "w") as file:
            file.write("new")
        print(stager.open("{url}").read(), stager.resolve("{url}"))
    """)
    assert done.stdout == f"new {url}\n"


def test_an_announced_order_slides_through_a_small_budget(file_urls, job):
    root = file_urls({f"{n}": bytes([n]) * 50_000 for n in range(200)})
    code = f"""
        import time
        for url in stager.prefetch([f"{root}/{{n}}" for n in reversed(range(200))]):
            time.sleep(0.01)
            assert stager.open(url, "rb").read() == bytes([int(os.path.basename(url))]) * 50_000
    """
    stats = job(code, "--manifest", "m", "--budget", "3MB", "--wait", "500kB").stats
    assert stats["evicted_files"] > 0 and stats["hits"] > 2 * stats["local_files"], stats


def test_an_open_object_can_be_read_on_both_sides_of_a_fork(fake, python):
    fake.objects = {"a": bytes(range(256)) * 20_000}
    done = python("""
        file = stager.open("s3://bucket/a", "rb")
        start = file.read(256)
        if child := os.fork():
            os.waitpid(child, 0)
        print(file.read() == start * 19_999)
    """)
    assert done.stdout == "True\nTrue\n"


def test_a_resolver_takes_a_tilde_as_stage_does(file_urls, stager, python, home):
    root = file_urls({"a": b"1"})
    stager("stage", "m", "--dest", home / "dest")
    assert python(f"print(stager.Resolver('m', '~/dest')('{root}/a'))").stdout.startswith(f"{home}/dest/")
