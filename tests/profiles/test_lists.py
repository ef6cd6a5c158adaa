import os

import pytest

from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.util.errors import StagerError
from tests.profiles.logs import planned, profile_of, read


def everything(*sources, **options):
    return make_plan(read(*sources, **options), load_policy("all"))


def test_a_list_keeps_its_order_and_reads_each_file_once(dataset, tmp_path):
    paths = [str(path) for path in dataset(6, 100)][::-1]
    (tmp_path / "list").write_text("\n".join(paths + paths[:2]))
    plan = everything(tmp_path / "list")
    assert planned(plan) == paths
    assert (plan.profile.totals.reads, plan.profile.totals.bytes_read) == (6, 600)


def test_a_list_as_people_type_it(dataset, home, tmp_path, monkeypatch):
    data = dataset(4, root=home / "data")
    one, two, three, four = data.names
    text = f"\ufeff~/data/{one}\r\n\r\n# more\r\n  ./data/{two} \r\ndata//{three}\r\n{home}/data/../data/{four}"
    (home / "list").write_bytes(text.encode())
    monkeypatch.chdir(tmp_path)
    assert planned(everything("~/list")) == [str(path) for path in data]


def test_names_may_start_at_the_working_folder(dataset, tmp_path, monkeypatch):
    data = dataset(3)
    (tmp_path / "list").write_text("\n".join(data.names))
    monkeypatch.chdir(data.root)
    assert planned(everything(tmp_path / "list")) == [str(path) for path in data]


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "empty"),
        ("/a\n".encode("utf-16"), "UTF-8"),
        (b"Dear reader,\n", "none exists"),
        (b"a" * 40_000, "limit of 32,768 bytes"),
    ],
    ids=["empty", "utf-16", "prose", "long"],
)
def test_what_is_no_list(tmp_path, content, cause):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(StagerError, match=f"{tmp_path}/list.*{cause}"):
        read(tmp_path / "list")


def test_only_regular_files_outside_the_kernel_are_planned(dataset, tmp_path):
    (file,) = dataset(1)
    os.mkfifo(tmp_path / "fifo")
    listed = [file, tmp_path / "fifo", "/proc/cpuinfo", "/dev/null", tmp_path / "gone"]
    (tmp_path / "list").write_text("\n".join(map(str, listed)))
    plan = everything(tmp_path / "list")
    assert planned(plan) == [str(file)]
    assert plan.warnings == [f"left out 1 file that cannot be found, such as {tmp_path}/gone"]


def test_a_folder_follows_links_but_not_in_circles(dataset):
    data, elsewhere = dataset(4), dataset(1)
    (data.root / "loop").symlink_to(data.root.parent)
    (data.root / "more").symlink_to(elsewhere.root)
    (data.root / "broken").symlink_to("nowhere")
    assert planned(everything(data.root)) == sorted(map(str, [*data, *elsewhere.under(data.root / "more")]))


def test_a_stray_log_does_not_hide_a_data_set(dataset):
    data = dataset(40, 1)
    (data.root / "old.darshan").touch()
    assert "read as a data folder" in read(data.root).warnings[0]


def test_remap_moves_whole_folders_only(dataset, tmp_path):
    data = dataset(2)
    (tmp_path / "list").write_text(f"/old/{data.names[0]}\n/older/{data.names[1]}\n")
    profile = read(tmp_path / "list", remap=[("/old/", data.root), ("/unused", "/x")])
    assert list(map(os.fsdecode, profile.files.path)) == [str(data[0]), f"/older/{data.names[1]}"]
    assert "/unused" in profile.warnings[0]


def test_aliases_are_one_file_and_share_their_writes(dataset, tmp_path):
    data = dataset(2)
    (tmp_path / "link").symlink_to(data.root)
    profile = profile_of([*data, *data.under(tmp_path / "link")], written=[False, False, False, True])
    plan = make_plan(profile, load_policy("all"))
    assert planned(plan) == [str(data[0])]
    assert plan.profile.files.reads.tolist() == [2, 2]


def test_a_file_is_staged_under_the_name_that_jobs_use(dataset):
    data = dataset(2)
    links = [data.root / "snapshot-a", data.root / "snapshot-b"]
    for link, target in zip(links, data, strict=True):
        link.symlink_to(target)
    plan = make_plan(profile_of([*data, *links], opens=[1, 5, 1, 1]), load_policy("all"))
    assert planned(plan) == [str(links[0]), str(data[1])]


@pytest.mark.parametrize("first_line", ["", "stager-manifest 1"])
def test_lines_may_end_in_a_bare_carriage_return(dataset, tmp_path, first_line):
    paths = [str(path) for path in dataset(3)]
    (tmp_path / "list").write_text("\r".join([first_line, *paths, ""]))
    assert planned(everything(tmp_path / "list")) == paths


@pytest.mark.parametrize(
    "header, line",
    [
        ("path,label", "{path},0"),
        ("id;file", "7;{name}"),
        ("", "{path}\tsome words"),
        ("", "{path} 0"),
        ("", "utt1 {path}"),
        ("", '"{path}"'),
        ("", "{name}|what was said, and more"),
        ("", '{{"audio": "{path}", "seconds": 1.5, "from": "https://example.org/watch?v=1"}}'),
        ("{root}", "{name}\t16000"),
    ],
)
def test_paths_are_found_among_other_columns(dataset, tmp_path, monkeypatch, header, line):
    data = dataset(20)
    rows = [line.format(path=path, name=name) for path, name in zip(data, data.names, strict=True)]
    (tmp_path / "list").write_text("\n".join([header.format(root=data.root), *rows]))
    monkeypatch.chdir(tmp_path if header == "{root}" else data.root)
    plan = everything(tmp_path / "list")
    assert (planned(plan), plan.warnings) == ([str(path) for path in data], [])


@pytest.mark.parametrize("line", ["{0}\n{1}", '"{0}","{1}",3', "{0} 1\n{1} 2"])
def test_names_may_hold_the_separators(tmp_path, line):
    paths = [tmp_path / "a, b.jpg", tmp_path / "a; b c.png"]
    for path in paths:
        path.write_text("x")
    (tmp_path / "list").write_text(line.format(*paths))
    assert planned(everything(tmp_path / "list")) == list(map(str, paths))


def test_a_listed_folder_stands_for_its_files(dataset, tmp_path):
    whole, other = dataset(5, root=tmp_path / "new/v1.0"), dataset(100)
    (tmp_path / "list").write_text("\n".join(map(str, [*other, "/old/v1.0/"])))
    plan = everything(tmp_path / "list", remap=[("/old", tmp_path / "new")])
    assert planned(plan) == [*map(str, other), *sorted(map(str, whole))]


def test_a_list_that_picks_from_its_folder_gets_only_those(dataset, tmp_path):
    data = dataset(5)
    (tmp_path / "list").write_text(f"{data.root}\n{data[0]}")
    plan = everything(tmp_path / "list")
    assert planned(plan) == [str(data[0])]
    assert f"names {data.root} and also paths inside it" in plan.warnings[0]


@pytest.mark.parametrize("inner, outer", ["ab", "ba"])
def test_a_folder_takes_everything_once_however_its_links_nest(tmp_path, inner, outer):
    for name in ("root/own/1", "far/2", "far/sub/3", "far/sub/deep/4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x")
    links = {f"root/{inner}": "far/sub", f"root/{outer}": "far", "root/0": "root/own", "far/sub/deep/back": "root"}
    for link, target in links.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    files = read(tmp_path / "root").files.path.tolist()
    assert sorted(map(os.path.basename, files)) == [b"1", b"2", b"3", b"4"]
    assert os.fsencode(tmp_path / "root/own/1") in files


def test_a_first_file_without_a_label_is_not_taken_for_a_root_folder(dataset, tmp_path):
    data = dataset(3)
    (tmp_path / "list").write_text(f"{data[0]}\n{data[1]}\t1\n{data[2]}\t2\n")
    assert planned(everything(tmp_path / "list")) == list(map(str, data))
