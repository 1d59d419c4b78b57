"""Long tests whose point a quicker one makes too run only under --thorough, so that CI stays short."""

import gc
import os
import re

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers fill the cores already
    os.environ.setdefault("CYCLESTACK_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

THOROUGH = (
    r"test_(a_diff_names_its_files|a_programs_first_screen|no_row_is_a_brace)",
    r"test_the_whole_answer_is_on_the_first_screen.*1280",
    r"(?!test_back_and_reload).*[\[-]firefox[-\]]",
    r"test_a_hand_off_costs.*by_flag-(t4|h100|rtx5070ti)",
    r"test_a_profile_is_that_of_one_thread.*(transpose|bitonic)",
    r"test_a_killed_driver_repeats_no_finished_point",
    r"test_a_walkthrough_runs.*(more L2|lose counts)",
    r"test_cooperative_groups_and_libcudacxx.*sm_(75|120)",
    r"test_cub_across_the_device",
    r"test_cub_in_warps_and_blocks.*sm_90",
    r"test_every_build_gives_the_same_values.*(80|89|100|120)-True",
    r"test_full_observed_and_traced_runs_are_the_plain_run.*(grind_only|work_queue|grid_sync)",
    r"test_(calibration_gives_the_cycles_of_run|warm_changes_only_what_l2_holds).*(grind_only|grid_sync)",
    r"test_init_then_run_then_compare.*sobelDouble",
    r"test_instruction_energy_is_measured_on_the_device",
    r"test_memory_grows_by_little_more_than_each_launchs_profile",
    r"test_our_own_output_is_written_again.*(vectors\.txt|testbench\.v)",
    r"test_results_and_events_do_not_depend_on_running_ahead\[.*[1-8]\]",
    r"test_the_bundled_study_has_a_thousand_distinct_points",
    r"test_uncompiled_policies_give_the_same_numbers",
    r"test_the_roofline_is_swept_on_the_device",
    r"test_the_suite_is_saved_with_its_launch_files_even_if_ncu_fails",
    r"test_workers_that_die_cost_their_own_points",
    r"test_a_sweep_runs_a_program_for_each_point",
    r"test_a_family_agrees.*(product|tiles|causal|scatter|skewed)",
    r"test_a_program_(of_a_generation_takes_its_own_gpu|whose_check_fails_gives_no_result)",
    r"test_what_does_not_apply_is_refused\[exec",
    r"test_every_block_asks_for_work_once",
    r"test_a_failed_point_leaves_no_mean",
)


def pytest_collection_finish():
    """As in a command, the collector would spend much of its time on what the imports made."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the long tests that CI leaves out")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--thorough"):
        is_long = re.compile("|".join(THOROUGH)).match
        config.hook.pytest_deselected(items=[each for each in items if is_long(each.name)])
        items[:] = [each for each in items if not is_long(each.name)]
