"""Faults that were reported on GitHub against related tools, and the tests that keep stager from repeating them."""

import pytest

from tests.support.names import is_test

REPORTS = {
    # A DataLoader's workers are missing from the log.
    "darshan-hpc/darshan/issues/872": [
        "profiles/incomplete::a_parent_without_its_workers",
        "profiles/darshan_totals::a_folder_gives_every_workers_files",
    ],
    # The log runs out of records.
    "darshan-hpc/darshan/issues/1106": ["profiles/incomplete::a_truncated_log_is_extended_to_its_data_set"],
    # Reading a log aborts the interpreter.
    "darshan-hpc/darshan/issues/762": [
        "profiles/unusual_logs::names_near_the_longest",
        "profiles/bad_logs::a_cut_log_gives_one_line",
        "profiles/bad_logs::damage_is_never_a_shorter_profile",
    ],
    # A large trace exhausts memory.
    "darshan-hpc/darshan/issues/779": ["profiles/unusual_logs::planning_does_not_load_a_trace_of_half_a_gigabyte"],
    # Lustre records break the reader.
    "darshan-hpc/darshan/issues/831": [
        "profiles/darshan_totals::totals_of_every_format_and_byte_order",
        "profiles/unusual_logs::a_module_that_no_release_has_is_passed_over",
    ],
    # A fortified open is missed.
    "darshan-hpc/darshan/issues/253": ["contract/programs::fortified_c"],
    # The 64-bit forms are not wrapped.
    "llnl/UnifyFS/issues/769": ["contract/entry_points::same_outcome_from_a_copy"],
    # glibc 2.33 changed the stat functions.
    "llnl/UnifyFS/issues/687": [
        "preload/any_program::is_served_on_glibc_2_17",
        "contract/entry_points::same_outcome_from_a_copy",
    ],
    # fstat shows the copy, and errno is wrong.
    "llnl/Spindle/pull/18": ["contract/entry_points::same_outcome_from_a_copy"],
    # $ORIGIN leads beside the copy.
    "llnl/Spindle/issues/36": [
        "planning/choosing::code_is_not_data",
        "contract/programs::a_planned_library_still_finds_its_sibling",
    ],
    # Readers get half-written copies.
    "fsspec/filesystem_spec/issues/639": ["faults/side_by_side::sixteen_readers_never_see_part_of_a_slow_copy"],
    # Writers tear shared metadata.
    "fsspec/filesystem_spec/issues/471": [
        "faults/side_by_side::writers_of_one_manifest_never_tear_it",
        "cache/reuse::jobs_side_by_side_under_a_tight_bound",
    ],
    # Two jobs cannot share a local folder.
    "mosaicml/streaming/issues/306": ["job/staged_run::two_jobs_on_the_same_data_keep_apart"],
    # What a dead process left blocks a rerun.
    "mosaicml/llm-foundry/issues/436": [
        "faults/agent_faults::the_next_run_clears_what_a_killed_one_left",
        "cli/stage_command::resumes_after_being_killed",
    ],
    # A fixed path belongs to the first user.
    "mosaicml/streaming/issues/546": ["slurm/sharing::array_tasks_jobs_and_users_keep_their_own_copies"],
    # A lock is judged stale by its age.
    "rwth-i6/returnn/issues/1643": [
        "faults/side_by_side::a_paused_copier_gets_no_rival_however_old_its_files",
        "faults/agent_faults::a_stopped_agent_holds_nothing_up_and_gets_no_rival",
    ],
    # A copy disappears while in use.
    "rwth-i6/returnn/issues/1675": [
        "faults/scratch_faults::copies_deleted_mid_run",
        "faults/stage_faults::a_cleaner_has_been_through_scratch",
    ],
    # A failed copy exits 0.
    "hpc/mpifileutils/issues/668": [
        "cli/stage_command::a_destination_that_cannot_be_made_is_a_failure",
        "cli/stage_command::a_file_that_may_not_be_read_is_a_failure",
        "faults/scratch_faults::too_small_for_the_data",
        "faults/stage_faults::scratch_fills_up",
        "slurm/status_and_doctor::status_shows_each_node_during_and_after_the_job",
    ],
    # A plugin for another Slurm breaks sbatch.
    "NVIDIA/pyxis/issues/25": ["slurm/harmlessness::jobs_run_beside_a_plugin_that_was_built_for_another_slurm"],
    # The epilog's clean-up fails.
    "NVIDIA/pyxis/issues/123": ["slurm/harmlessness::the_epilog_copes_with_a_folder_that_is_gone_or_unreadable"],
    # A missing folder stops tasks from starting.
    "NVIDIA/pyxis/issues/4": ["slurm/failures::missing_scratch"],
    # Nodes never load the plugin, and nobody is told.
    "aws-samples/sample-physical-ai-scaffolding-kit/issues/5": [
        "slurm/status_and_doctor::doctor_notices_a_job_that_asked_and_is_not_staged",
        "slurm/status_and_doctor::doctor_notices_a_plugin_that_slurm_does_not_load",
    ],
    # LD_PRELOAD leaks into a container that lacks the library.
    "apptainer/apptainer/issues/2537": [
        "slurm/without_plugin::containers_get_the_library_and_the_folder",
        "native/other_views::what_apptainer_is_told_to_bind_is_all_that_a_container_needs",
        "preload/library::is_inert_without_a_usable_folder",
        "job/command::an_existing_preload_stays_first",
    ],
    # The library needs a newer glibc than the container has.
    "EESSI/software-layer/issues/777": [
        "preload/library::needs_no_glibc_newer_than_2_17",
        "preload/any_program::is_served_on_glibc_2_17",
    ],
    # Each forked worker duplicates a large table.
    "pytorch/pytorch/pull/191555": ["client/worker_memory::a_workers_own_memory_does_not_grow_with_the_plan"],
    # Another job's mark of a finished copy is believed.
    "NVIDIA-BioNeMo/bionemo-recipes/pull/1097": [
        "faults/side_by_side::the_finished_copies_of_a_killed_job_are_not_taken_for_the_next_ones",
        "slurm/life_cycle::requeue_cleans_up_and_stages_anew",
    ],
    # Copying again truncates files that are being read.
    "Pointcept/Pointcept/issues/618": ["faults/side_by_side::staging_again_leaves_open_and_mapped_copies_whole"],
    # The first srun waits for a step slot.
    "mila-iqia/cluv/pull/164": ["slurm/harmlessness::the_copier_takes_no_step_and_no_processor_from_the_job"],
    # A user's variables reach root's prolog.
    "openhpc/ohpc/issues/591": [
        "slurm/harmlessness::the_users_variables_reach_nothing_that_the_plugin_starts",
        "slurm/life_cycle::the_agent_is_wholly_the_user_and_inside_the_jobs_cgroup",
        "slurm/sharing::naming_a_file_that_the_user_may_not_read_gains_nothing",
        "slurm/sharing::a_job_folder_replaced_by_a_link_is_not_followed",
    ],
}


@pytest.mark.parametrize("report", REPORTS, ids="https://github.com/{}".format)
def test_its_tests_exist(report):
    assert REPORTS[report] and [name for name in REPORTS[report] if not is_test(name)] == []
