import pytest
from profiles import raw_page, written
from shared_data import shared

from cyclestack.base.errors import InputError
from cyclestack.models.gpu import Origin, field_keys
from cyclestack.models.loading import PRESETS, default_gpu, load_gpu, write_settings


def settings_of(gpu):
    return {setting.key: setting for setting in gpu.fields()}


@pytest.mark.parametrize("name", PRESETS)
def test_every_number_of_a_preset_has_its_origin(name):
    gpu = load_gpu(name)
    assert gpu.name == name
    assert set(field_keys()) - set(gpu.provenance) <= {"ideal"}
    assert all(each.source for each in gpu.fields() if each.origin is not Origin.ASSUMED)


def test_code_gets_the_newest_preset_that_is_no_newer():
    assert [default_gpu(sm).name for sm in (61, 87, 103, 121)] == ["v100", "rtx3080", "b200", "rtx5070ti"]


def test_a_setting_changes_one_field():
    before, after = load_gpu("h100"), load_gpu("h100", {"l2.size_bytes": "20MiB"})
    assert [key for key, each in settings_of(after).items() if each != settings_of(before)[key]] == [
        "l2.size_bytes"
    ]
    assert after.l2.size_bytes == 20 << 20


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("l2.size_byte", "1", "no field 'l2.size_byte'; did you mean 'l2.size_bytes'"),
        ("sm_count", "0", "sm_count: '0' is not allowed; input should be greater"),
        ("sm_count", "2.5", "sm_count: '2.5' is not allowed"),
        ("l2.size_bytes", "20 furlongs", "l2.size_bytes: '20 furlongs' is not allowed.*byte unit"),
        ("l2.size_bytes", "1KiB", "each slice a whole set"),
        ("clock_mhz", "nan", "clock_mhz"),
        ("sm.max_warps", "129", "at most 32"),
        ("sm.warp_policy", "best", "greedy-oldest"),
    ],
)
def test_a_bad_setting_is_refused_by_name(key, value, message):
    with pytest.raises(InputError, match=f"--set: .*{message}"):
        load_gpu("a100", {key: value})


def test_a_file_builds_on_a_preset(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text(
        'base = "t4"\nsm_count = 8\n[l2]\nsize_bytes = { measured = "2MiB", source = "my test" }\n'
    )
    gpu = load_gpu(path)
    assert (gpu.name, gpu.sm_count, gpu.l2.size_bytes, gpu.l1) == ("mine", 8, 2 << 20, load_gpu("t4").l1)
    assert (settings_of(gpu)["l2.size_bytes"].origin, settings_of(gpu)["l2.size_bytes"].source) == (
        "measured",
        "my test",
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "a1000"', "did you mean 'a100'"),
        ("format = 2", "upgrade"),
        ("sm_count = 3", "not given; add it, or start from a preset"),
        ("sm_count =", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*{message}"):
        load_gpu(tmp_path / "bad.toml")


def test_a_written_gpu_reads_back_whole(tmp_path):
    write_settings(tmp_path / "copy.toml", load_gpu("b200").fields())
    assert load_gpu(tmp_path / "copy.toml").fields() == load_gpu("b200").fields()


def test_a_raw_page_refines_its_architecture():
    gpu = load_gpu(shared("measured/kernels/rtx4060-add1/raw.csv"))
    assert (gpu.sm_version, gpu.sm_count, gpu.l2.size_bytes, gpu.l2.slices) == (89, 24, 32 << 20, 16)
    assert (round(gpu.clock_mhz), round(gpu.dram.peak_bytes_per_ns)) == (1545, 256)
    assert gpu.pipes == load_gpu("rtx4090").pipes


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("sm_80", "a100"),
        ("sm90a", "h100"),
        ("compute_75", "t4"),
        ("A100-SXM4-80GB", "a100-80gb"),
        ("NVIDIA A100 80GB PCIe", "a100-80gb-pcie"),
        ("NVIDIA H100 80GB HBM3", "h100"),
        ("NVIDIA GeForce RTX 5090", "rtx5090"),
        ("Tesla T4", "t4"),
        ("RTX A6000", "rtxa6000"),
        ("H20", "h20"),
    ],
)
def test_an_architecture_or_a_product_finds_its_preset(given, meant, tmp_path):
    assert load_gpu(given) == load_gpu(meant)
    (tmp_path / "mine.toml").write_text(f'base = "{given}"')
    assert load_gpu(tmp_path / "mine.toml").dram == load_gpu(meant).dram


@pytest.mark.parametrize(("given", "meant"), [("sm_87", "rtx3080"), ("NVIDIA RTX 3090 Ti", "rtx3090")])
def test_a_board_that_only_resembles_a_preset_is_refused(given, meant):
    with pytest.raises(InputError, match=f"no preset is named '{given}'; did you mean '{meant}'"):
        load_gpu(given)


@pytest.mark.parametrize(
    ("name", "fp32_tflops", "tensor_tflops", "gb_per_s"),
    [
        ("a100-80gb", 19.5, 312, 2039),
        ("a100-80gb-pcie", 19.5, 312, 1935),
        ("a10g", 35, 70, 600),
        ("a40", 37.4, 149.7, 696),
        ("rtxa6000", 38.7, 154.8, 768),
        ("rtx3090", 35.6, 71, 936),
        ("l4", 30.3, 121, 300),
        ("l40", 90.5, 181, 864),
        ("l40s", 91.6, 366, 864),
        ("rtx5090", 104.8, 209.5, 1792),
        # Hopper's data sheets rate the tensor cores at a clock 8% below the top one.
        ("h100-pcie", 51.2, 756 * 1755 / 1620, 2039),
        ("h200", 66.9, 989 * 1980 / 1830, 4800),
        ("h20", 39.5, 148 * 1980 / 1830, 4000),
    ],
)
def test_a_board_has_the_peaks_of_its_data_sheet(name, fp32_tflops, tensor_tflops, gb_per_s):
    gpu = load_gpu(name)
    pipes, tflops_per_lane = gpu.pipes, 2 * gpu.sm_count * gpu.clock_mhz / 1e6
    peaks = (
        tflops_per_lane * pipes.fma_lanes,
        tflops_per_lane * pipes.tensor_macs / pipes.tensor_fp32_slowdown,
    )
    assert (*peaks, gpu.dram.peak_bytes_per_ns) == pytest.approx(
        (fp32_tflops, tensor_tflops, gb_per_s), 0.015
    )


def test_a_board_has_the_fitted_values_of_its_architecture():
    def fitted(name):
        return [each for each in load_gpu(name).fields() if each.origin is Origin.FITTED]

    assert fitted("h200") == fitted("h100") != []


def test_the_profile_of_a_board_starts_from_that_board():
    gpu = load_gpu(shared("measured/kernels/h20-barrier/raw.csv"))
    assert (gpu.name, gpu.pipes) == ("NVIDIA H20", load_gpu("h20").pipes)


def refined(tmp_path, **attributes):
    metrics = {f"device__attribute_{name}": value for name, value in attributes.items()}
    return load_gpu(
        written(tmp_path, "raw.csv", raw_page({"device__attribute_compute_capability_major": 8, **metrics}))
    )


def test_a_profile_gives_its_rated_clock_and_its_shared_memory(tmp_path):
    orin = refined(
        tmp_path,
        compute_capability_minor=7,
        clock_rate=1_300_000,
        max_shared_memory_per_multiprocessor=164 << 10,
    )
    assert (orin.sm_version, orin.clock_mhz, orin.l1.size_bytes) == (87, 1300, 192 << 10)
    assert orin.l1.carveouts_bytes == load_gpu("a100").l1.carveouts_bytes


@pytest.mark.parametrize(
    "clocks",
    [
        {"gpc__cycles_elapsed.avg.per_second": 6e8, "lts__cycles_elapsed.avg.per_second": 9e8},
        {"gpc__cycles_elapsed.max": 6000, "lts__cycles_elapsed.avg": 9000},
        {
            "sm__cycles_elapsed.avg": 6000,
            "lts__t_sectors.sum.per_second": 0.25 * 80 * 9e8,
            "lts__t_sectors.avg.per_cycle_elapsed": 0.25,
        },
    ],
    ids=["rates", "cycles", "sectors"],
)
def test_a_profile_gives_its_clocks_in_whichever_form_it_has_them(tmp_path, clocks):
    device = {"compute_capability_major": 8, "clock_rate": 1_410_000, "l2s_count": 80}
    metrics = {f"device__attribute_{name}": value for name, value in device.items()} | clocks
    gpu = load_gpu(written(tmp_path, "raw.csv", raw_page(metrics | {"gpu__time_duration.sum": 10_000})))
    assert (gpu.clock_mhz, gpu.l2.clock_ratio) == pytest.approx((600, 1.5))


@pytest.mark.parametrize(("sm_mhz", "l2_mhz"), [(585, 854), (1590, 1510)])
def test_the_l2_of_a_turing_does_not_follow_its_sms_down(tmp_path, sm_mhz, l2_mhz):
    gpu = refined(tmp_path, compute_capability_major=7, compute_capability_minor=5, clock_rate=1000 * sm_mhz)
    assert gpu.clock_mhz * gpu.l2.clock_ratio == pytest.approx(l2_mhz, abs=1)


def test_a_profiled_gpu_is_as_the_profiler_had_it(tmp_path):
    gpu = refined(tmp_path)
    assert gpu.power.locked_clock and gpu.launch.isolated
