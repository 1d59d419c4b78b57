import json
import random
import subprocess
from contextlib import suppress
from dataclasses import replace

import pytest
from profiles import (
    LOAD_ADDRESS,
    NO_WAITS,
    as_csv,
    nsight_compute,
    raw_page,
    sample_report,
    source_page,
    written,
)
from shared_data import shared

from cyclestack import InputError, read_measurements
from cyclestack.base.errors import MissingToolError
from cyclestack.measurements import nvidia_libraries
from cyclestack.measurements.readers.storage import save_measurements

CODE = [
    ("LDG.E R0, [R2.64]", "B------:R-:W0:-:S01", {"Instructions Executed": 8, "stall_lg": 3}),
    ("FADD R0, R0, R0", "B0-----:R-:W-:-:S01", {"stall_long_sb": "1,500", "stall_long_sb (Not Issued)": 900}),
    ("EXIT", NO_WAITS, {"Instructions Executed": 8}),
]
RAW = {"gpc__cycles_elapsed.max": ("cycle", "12,000"), "gpu__time_duration.sum": ("usecond", "8.5")}
NVPROF_TRACE = """==7== Profiling result:
"Start","Duration","Grid X","Grid Y","Grid Z","Block X","Block Y","Block Z","Static SMem","Device","Name"
ms,us,,,,,,,KB,,
1.500000,3.200000,,,,,,,,"Tesla V100 (0)","[CUDA memcpy HtoD]"
1.600000,41.500000,64,2,1,128,1,1,4.000000,"Tesla V100 (0)","scale(float*, int) [112]"
"""
NVPROF_METRICS = """"Device","Kernel","Invocations","Metric Name","Metric Description","Min","Max","Avg"
"Tesla V100 (0)","scale(float*, int)",2,"inst_executed","Instructions Executed",90,110,100
"Tesla V100 (0)","scale(float*, int)",2,"gld_throughput","Global Load Throughput",1.0GB/s,2.0GB/s,1.5GB/s
"""
ACTIVITY = """RUNTIME [ 90, 95 ] duration 5, "cudaLaunchKernel_v7000", cbid 211
CONCURRENT_KERNEL [ 100, 400 ] duration 300, "_Z5scalePfi", correlationId 3
\tgrid [ 4, 1, 1 ], block [ 32, 1, 1 ], cluster [ 0, 0, 0 ], sharedMemory (static 64, dynamic 0)
CONC KERNEL "_Z5scalePfi" [ 500 - 1000 ] device 0, context 1, stream 7, correlation 4
    grid [4,1,1], block [32,1,1], shared memory (static 64, dynamic 0)
"""
POWER = """timestamp, index, power.draw [W], clocks.current.sm [MHz]
2025/03/20 23:59:59.000, 0, 100.00 W, 1410 MHz
2025/03/20 23:59:59.000, 1, 20.00 W, [N/A]
2025/03/21 00:00:01.000, 0, 200.00 W, 1410 MHz
2025/03/21 00:00:01.000, 1, 20.00 W, [N/A]
"""


def read(folder, text):
    return read_measurements(written(folder, "export.csv", text))


def test_a_folder_joins_its_pages_and_remembers_the_launch_file(tmp_path):
    written(tmp_path, "source.csv", source_page(CODE, base=LOAD_ADDRESS))
    written(tmp_path, "raw.csv", raw_page(RAW))
    launch = written(tmp_path, "launch.toml", "")
    (measured,) = read_measurements(tmp_path)
    assert (measured.name, measured.cycles, measured.duration_ns) == ("scale", 12000, 8500)
    assert measured.launch_file == launch
    assert measured.counts.to_dict("list") == {"pc": [0, 16, 32], "executed": [8, 0, 8]}
    assert measured.samples.to_numpy().tolist() == [
        [0, "lg_throttle", 3, 0],
        [16, "long_scoreboard", 1500, 900],
    ]


def test_launches_are_joined_in_order_and_by_template_instance(tmp_path):
    titles = ["void k<(int)2>(int)", "void k<(int)4>(int)", "void k<(int)4>(int)"]
    sources = written(tmp_path, "source.csv", "".join(source_page(CODE, title) for title in titles))
    rows = [[n, f"void k<{size}>(int)", 100 + n] for n, size in enumerate((4, 4, 2))]
    raws = written(tmp_path, "raw.csv", as_csv([["ID", "Kernel Name", "gpc__cycles_elapsed.max"], *rows]))
    assert [each.cycles for each in read_measurements([sources, raws])] == [102, 100, 101]


def test_pages_of_different_kernels_stay_apart(tmp_path):
    paths = (
        written(tmp_path, "a.csv", source_page(CODE)),
        written(tmp_path, "b.csv", raw_page(RAW, "other()")),
    )
    assert [(each.name, each.cycles) for each in read_measurements(paths)] == [
        ("scale", None),
        ("other", 12000),
    ]


def test_older_column_names_and_samples_without_reasons(tmp_path):
    counts = {"Memory L2 Transactions Global": 4, "Sampling Data (All)": 7, "Sampling Data (Not Issued)": 5}
    (measured,) = read(tmp_path, source_page([("EXIT", None, counts)]))
    assert measured.counts["global_sectors"].tolist() == [4]
    assert measured.samples.to_numpy().tolist() == [[0, "unknown", 7, 5]]


def test_nvprof_trace(tmp_path):
    (measured,) = read(tmp_path, NVPROF_TRACE)
    assert (measured.name, measured.device) == ("scale", "Tesla V100")
    assert (measured.duration_ns, measured.grid, measured.block) == (41500, (64, 2, 1), (128, 1, 1))
    assert measured.metrics["launch__shared_mem_per_block_static"] == 4096


def test_nvprof_metric_summary(tmp_path):
    (measured,) = read(tmp_path, NVPROF_METRICS)
    assert measured.metrics == {"smsp__inst_executed.sum": 100, "gld_throughput": 1.5 * 2**30}


def test_activity_records_of_one_shape_are_repeats(tmp_path):
    (measured,) = read(tmp_path, ACTIVITY)
    assert (measured.name, measured.grid, measured.durations_ns) == ("scale", (4, 1, 1), (300, 500))


def test_a_power_log_is_split_by_gpu_and_integrated(tmp_path):
    busy, idle = read(tmp_path, POWER + "2025/03/21 00:00:0")
    assert (busy.metrics["power.span_joules"], idle.metrics["power.mean_watts"]) == (300, 20)
    assert busy.power["sm_mhz"].tolist() == [1410, 1410]


def test_a_power_log_falls_back_on_the_column_that_the_gpu_fills(tmp_path):
    header = "timestamp, power.draw.average [W], power.draw.instant [W]\n"
    (log,) = read(tmp_path, header + "12:00:00, [N/A], 100.00 W\n12:00:02, [N/A], 200.00 W\n")
    assert log.metrics["power.span_joules"] == 300
    with pytest.raises(InputError, match="no row holds a power reading"):
        read(tmp_path, header + "12:00:00, [N/A], [N/A]\n")


def power_log(*readings):
    rows = (f"2025/01/0{day} 10:00:{second:06.3f}, {watts:.2f} W\n" for day, second, watts in readings)
    return "timestamp, power.draw [W]\n" + "".join(rows)


@pytest.mark.parametrize("watts", [[300, 50], [70, 70, 250, 70]])
def test_gpus_that_a_log_does_not_name_are_told_apart_by_its_rounds(tmp_path, watts):
    text = power_log(*((1, second + 0.004 * n, each) for second in range(6) for n, each in enumerate(watts)))
    with pytest.warns(match=f"is read as {len(watts)} GPUs"):
        assert [each.metrics["power.mean_watts"] for each in read(tmp_path, text)] == pytest.approx(watts)


def test_one_gpu_that_is_read_twice_in_each_whole_second_stays_one(tmp_path):
    rows = "".join(f"10:00:0{n // 2}, {100 + 10 * n}\n" for n in range(12))
    assert len(read(tmp_path, f"Time,Power\n{rows}")) == 1


@pytest.mark.parametrize(("tail", "joules"), [("3", 300), ("300.0", 300), ("", 300), ("100.00 W", 500)])
def test_a_reading_that_was_cut_short_is_none(tmp_path, tail, joules):
    (log,) = read(tmp_path, power_log((1, 0, 300), (1, 1, 300)) + f"2025/01/01 10:00:02.000, {tail}")
    assert log.metrics["power.span_joules"] == joules


def test_the_time_between_two_logs_in_one_file_is_in_no_total(tmp_path):
    text = "".join(power_log(*((day, second, 300) for second in range(4))) for day in (1, 2))
    with pytest.warns(match="nothing was logged for 86,397 s"):
        (log,) = read(tmp_path, text)
    assert (log.metrics["power.span_joules"], log.metrics["power.mean_watts"]) == (1800, 300)


def test_a_log_of_denied_counters_names_that_cause(tmp_path):
    with pytest.raises(InputError, match=r"export.csv: .*ERR_NVGPUCTRPERM.*administrator"):
        read(
            tmp_path,
            "==PROF== Connected to process 7\n==ERROR== ERR_NVGPUCTRPERM - No permission\n",
        )


def test_a_power_log_needs_times(tmp_path):
    with pytest.raises(InputError, match=r"export.csv:1: the log has no times"):
        read(tmp_path, "name, power.draw [W]\nT4, 20.0 W\n")


def test_a_saved_measurement_comes_back_whole(tmp_path):
    (measured,) = read(tmp_path, source_page(CODE) + raw_page(RAW))
    kernel = replace(measured.kernel, constant_banks={3: b"\xff\x00"})
    power = read(tmp_path, POWER)[1].power
    launch = written(tmp_path, "my.toml", "")
    save_measurements(
        [replace(measured, kernel=kernel, power=power, launch_file=launch)], tmp_path / "saved.json"
    )
    (back,) = read_measurements(tmp_path / "saved.json")
    assert replace(back.kernel, origin=kernel.origin) == kernel
    assert (back.metrics, back.launch_file) == (measured.metrics, launch)
    assert back.samples.equals(measured.samples) and back.counts.equals(measured.counts)
    assert back.power.equals(power)


def test_a_newer_saved_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"format 2.*upgrade cyclestack"):
        read(tmp_path, json.dumps({"kind": "cyclestack measurement", "format": 2}))


def test_other_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no measurement"):
        read(tmp_path, "a,b\n1,2\n")
    with pytest.raises(InputError, match="no file in this folder"):
        read_measurements(tmp_path)


def mutated(text, chance):
    start = chance.randrange(len(text))
    end = start + chance.choice([0, 1, 1, 5, 40, len(text)])
    junk = ["", '"', ",", ";", "\n", "-1", "1e999", "9" * 30, "nan", "\0", "0x", "é", "[", text[:60]]
    return text[:start] + chance.choice(junk) + text[end:]


@pytest.mark.parametrize("seed", range(8))
def test_damaged_text_is_read_or_refused_with_a_message(tmp_path, seed):
    save_measurements(read(tmp_path, source_page(CODE) + raw_page(RAW)), tmp_path / "saved.json")
    details = as_csv(
        [["ID", "Kernel Name", "Metric Name", "Metric Unit", "Metric Value"], [0, "k", "Duration", "us", 1]]
    )
    texts = [source_page(CODE), raw_page(RAW), details, NVPROF_TRACE, NVPROF_METRICS, ACTIVITY, POWER]
    text = [*texts, (tmp_path / "saved.json").read_text()][seed]
    chance, outcomes = random.Random(seed), set()
    for _ in range(150):
        try:
            outcomes.add(bool(read(tmp_path, mutated(mutated(text, chance) or " ", chance))))
        except InputError as error:
            outcomes.add(str(error).startswith(str(tmp_path)) and "refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize(
    ("name", "launches", "kernel"),
    [
        ("cupti-activity.txt", 1, "DaxpyKernel"),
        ("ncu-2019.csv", 3, "vecAdd"),
        ("ncu-details-many-launches.csv", 12, "softmax_baseline_kernel"),
        ("ncu-details-with-banner.csv", 9, "reduceNeighbored"),
        ("ncu-raw.csv", 1, "reduce_v6_kernel"),
        ("ncu-source-without-metrics.csv", 1, "vector_add"),
        ("nvidia-smi-1.csv", 1, ""),
        ("nvidia-smi-2.csv", 1, ""),
        ("nvidia-smi-3.csv", 1, ""),
        ("nvprof-metrics.csv", 1, "vecAdd"),
    ],
)
def test_users_exports(name, launches, kernel):
    found = read_measurements(shared("measured/exports") / name)
    assert (len(found), found[0].name) == (launches, kernel)


@pytest.fixture
def dump():
    with suppress(MissingToolError):
        nvidia_libraries.cupti_library_path("libpcsamplingutil.so")
        return shared("measured/exports/cupti-pc-sampling.dat")
    pytest.skip("needs nvidia-cuda-cupti")


def test_a_real_sampling_dump_is_read_whole(dump):
    (measured,) = read_measurements(dump)
    assert (measured.samples["pc"].nunique(), measured.samples["samples"].sum()) == (114, 9_448_565)


def test_a_sampling_dump_that_was_cut_short_is_refused(dump, tmp_path):
    (tmp_path / "cut.dat").write_bytes(dump.read_bytes()[:40_000])
    with pytest.raises(InputError, match="cannot read this PC-sampling dump"):
        read_measurements(tmp_path / "cut.dat")


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(nvidia_libraries, "wheel_files", lambda pattern: [])
    (tmp_path / "samples.dat").write_bytes(bytes(44) + b"CUPS")
    with pytest.raises(MissingToolError, match=r"pip install '\.\[measure\]'"):
        read_measurements(tmp_path / "samples.dat")


def exported(report, folder, name, *options):
    command = [nsight_compute() / "ncu", "--import", report, "--csv", *options]
    return written(folder, name, subprocess.run(command, capture_output=True, text=True, check=True).stdout)


@pytest.mark.parametrize("view", ["sass", "cuda,sass"])
def test_a_report_agrees_with_the_pages_that_ncu_exports_from_it(tmp_path, view):
    report = sample_report("sobelDouble")
    (whole,) = read_measurements(report)
    source = exported(report, tmp_path, "source.csv", "--page", "source", "--print-source", view)
    other = exported(report, tmp_path, "other.csv", "--page", "raw" if view == "sass" else "details")
    (pages,) = read_measurements([source, other])
    assert pages.samples.equals(whole.samples)
    assert pages.counts.sum()["executed":].equals(whole.counts.sum()["executed":])
    assert (pages.cycles, pages.grid, pages.sm_version) == (whole.cycles, whole.grid, 86)
    assert pages.duration_ns == pytest.approx(whole.duration_ns, rel=1e-4)
    assert all(instruction.control for instruction in whole.kernel.instructions)
    assert [parameter.type for parameter in whole.kernel.parameters] == ["u8*", "u8*", "i32", "i32"]


@pytest.mark.parametrize("options", [["--print-metric-name", "label-name"], ["--print-details", "all"]])
def test_every_form_of_the_details_page_gives_the_same_metrics(tmp_path, options):
    report = sample_report("addConstDouble")
    plain, other = (
        read_measurements(exported(report, tmp_path, "details.csv", "--page", "details", *each))[0]
        for each in ([], options)
    )
    named = {name: value for name, value in plain.metrics.items() if "__" in name}
    assert other.cycles == plain.cycles == 90985
    assert {name: other.metrics.get(name) for name in named} == named


def test_a_report_gives_its_parameters_compressed_and_with_no_disassembler(tmp_path, monkeypatch):
    report, packed = sample_report("sobelFloat"), tmp_path / "sobel.ncu-repz"
    subprocess.run([nsight_compute() / "ncu", "--import", report, "--export", packed], check=True)
    whole = read_measurements(report)[0].kernel
    assert whole.parameters and replace(read_measurements(packed)[0].kernel, origin=whole.origin) == whole
    monkeypatch.setattr("cyclestack.isa.binary.toolkit.wheel_files", lambda pattern: [])
    monkeypatch.setenv("PATH", "")
    listed = read_measurements(report)[0].kernel
    assert (listed.parameters, listed.constant_banks) == (whole.parameters, whole.constant_banks)
    assert not listed.instructions[0].control


def test_a_report_that_was_cut_short_is_refused(tmp_path):
    (tmp_path / "cut.ncu-rep").write_bytes(sample_report("addConstDouble").read_bytes()[:100_000])
    with pytest.raises(InputError, match=r"cut.ncu-rep: "):
        read_measurements(tmp_path / "cut.ncu-rep")
