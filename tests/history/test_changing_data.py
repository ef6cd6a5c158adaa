import pytest


def test_files_that_vanished_drop_out_without_a_warning(job, dataset):
    data = dataset()
    job(data)
    for path in data[15:]:
        path.unlink()
    second, third = job(data[:15]), job(data[:15])
    assert "left out 5 files" in second.said
    assert "left out" not in third.said
    assert second.warnings == third.warnings == []
    assert (second.stats["failed_files"], third.stats["planned_files"], third.stats["hits"]) == (0, 15, 15)


def test_new_files_come_in(job, dataset):
    old, new = dataset(), dataset()
    job(old)
    assert [job([*old, *new]).stats["hits"] for _ in range(2)] == [20, 40]


def test_a_data_set_that_is_no_longer_read_drops_out_after_three_runs(job, dataset, tmp_path):
    old, new = dataset(30), dataset(8)
    for path in old:  # another kind of file, or it would count as more of the new data set
        path.rename(path.with_suffix(".old"))
    job([path.with_suffix(".old") for path in old])
    assert [job(new).stats["staged_files"] for _ in range(4)] == [30, 38, 38, 8]


def test_a_trial_run_is_extended_to_the_whole_data_set(job, dataset):
    data = dataset(100)
    (data.root / "class0/notes.txt").write_text("another kind of file")
    job(data[:10])
    full = job(data)
    assert "(10 files, and 90 more like them)" in full.said
    assert (full.stats["hits"], full.stats["staged_files"], full.warnings) == (100, 100, [])


def test_a_job_that_always_reads_the_same_part_ends_up_staging_only_that(job, dataset):
    part = dataset(40)[:10]
    assert [job(part).stats["staged_files"] for _ in range(4)] == [0, 40, 40, 10]


def test_runs_that_fail_at_once_wipe_nothing(job, dataset, tmp_path):
    data = dataset()
    (settings := tmp_path / "settings.yaml").write_text("misspelt")
    job(data)
    for _ in range(4):
        job([settings], status=1)
    assert job(data).stats["hits"] == 20


@pytest.mark.parametrize("status", [0, 1])
def test_a_file_system_that_was_down_wipes_nothing(job, dataset, tmp_path, status):
    data = dataset()
    (settings := tmp_path / "settings.yaml").write_text("sound")
    job([settings, *data])
    away = data.root.rename(tmp_path / "away")
    job([settings], status=status)
    away.rename(data.root)
    assert job(data).stats["hits"] == 20


def test_each_task_of_an_array_plans_from_its_own_runs(job, dataset):
    data = dataset(50)

    def task(number):
        return job(data[10 * number : 10 * number + 10], env={"SLURM_ARRAY_TASK_ID": number}).stats

    for number in range(5):
        task(number)
    again = task(0)
    assert (again["hits"], again["staged_files"]) == (10, 10)


def test_a_new_task_of_a_sweep_plans_from_the_others(job, dataset):
    data = dataset()
    job(data, env={"SLURM_ARRAY_TASK_ID": 0})
    assert job(data, env={"SLURM_ARRAY_TASK_ID": 1}).stats["hits"] == 20
