"""No parameter is silently ignored. The fields come from the GPU's type, so a new one is tested too.

The policies are tested in tests/sim/policies/.
"""

from functools import cache
from typing import get_args

import pytest
from cuda_tools import needs_toolkit
from emulated import trace_of
from shared_data import REPOSITORY
from timed import op

from cyclestack.base.errors import InputError
from cyclestack.inputs.workload import open_workload
from cyclestack.models.gpu import Gpu
from cyclestack.models.loading import load_gpu
from cyclestack.models.policy_files import POLICY_KEYS
from cyclestack.sim.device import simulate
from cyclestack.sim.launcher import Settings
from cyclestack.sim.transfers import transfer_cycles
from cyclestack.sweep.studies.parameters import gpu_keys

pytestmark = needs_toolkit

SMALL = {
    "sm_count": 2,
    "l1.size_bytes": "40KiB",
    "l2.size_bytes": "64KiB",
    "l2.slices": 4,
    "dram.channels": 2,
}
GPU = load_gpu("a100", SMALL | {"dram.bus_bits": 256, "l1.reserved_shared_bytes": 128})
VALUES = {setting.key: setting.value for setting in GPU.fields()}
FLOATS = {"type": "f32*", "count": 1 << 16}
LAUNCHES = {
    "memory": {"grid": 36, "block": 128, "args": [FLOATS, FLOATS, {"type": "u32*", "count": 1}, 0xFFFF]},
    "pipes": {"grid": 2, "block": 512, "args": [FLOATS, 16]},
}


# What a compiler gives only on other architectures, or seldom.
RARITIES = [
    op("NOP", stall=0, yields=True),
    op("IMAD.WIDE R2, R0, R4, R2", stall=8),
    op("NANOSLEEP 0x1000"),
    *[op("HMMA.16816.F32 R8, R12, R16, R20"), op("HMMA.SP.16816.F32 R8, R12, R16, R20, R1, 0x0")] * 2,
    *[op("DMMA.884 R8, R12, R16, R20")] * 2,
    op("WARPGROUP.ARRIVE"),
    *[op("HGMMA.64x8x16.F32.BF16 R24, gdesc[UR8], R24")] * 6,
    op("SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [RZ], RZ", write=1, stall=2),
    op("@P0 NOP", wait="1"),
    op("EXIT"),
]
COPIES = [
    *(op(f"ULDC.64 UR{8 + 2 * n}, c[0x0][{0x168 + 8 * n:#x}]") for n in range(2)),
    op("UMOV UR5, 0x1000"),
    *[op("TLD.SCR.LZ RZ, R4, R0, 0x0, 0x58, 1D, 0x1", write=0)] * 8,
    op("NOP", wait="0"),
    *[op("UTMALDG.2D [UR4], [UR8]"), op("UTMALDG.2D [UR4], [UR10]")] * 10,
    op("UMOV UR12, 0x100"),
    op("UBLKCP.S.S [UR4], [UR6], UR12"),
    op("EXIT"),
]
TENSOR_MEMORY = [
    op("MOV R1, c[0x0][0x37c]"),
    op("UMOV UR4, 0x1"),
    op("UTCATOMSWS.2CTA.FIND_AND_SET.ALIGN UP0, UR4, UR4"),
    op("LDTM.x8 R8, tmem[UR4]", write=0),
    op("FENCE.VIEW.ASYNC.T", wait="0", write=0),
    op("UTCCP.T.S.2CTA tmem[UR4], gdesc[URZ]", wait="0"),
    op("EXIT"),
]
CLUSTERS = [
    op("CGAERRBAR"),
    op("UCGABAR_ARV"),
    op("UCGABAR_WAIT"),
    *[op("LDS R4, [RZ]", write=0)] * 4,
    op("UMOV UR5, 0x10"),
    op("S2UR UR4, SR_CgaCtaId", write=1, stall=2),
    op("USHF.L.U32 UR4, UR4, 0x18, URZ", wait="1"),
    op("UIADD3 UR5, UR4, UR5, URZ"),
    op("UGETNEXTWORKID.SELFCAST [UR4], [UR5]"),
    op("UCGABAR_ARV", wait="0"),
    op("UCGABAR_WAIT"),
    op("MOV R1, c[0x0][0x37c]"),
    op("EXIT"),
]
CLUSTER_LIMIT = "cluster.max_blocks"  # all that it does is to refuse launches
# These refuse, act between launches, or only count. Each has a test of its own.
APART = (CLUSTER_LIMIT, "dram.size_bytes", "sm.barriers_per_block", "launch.isolated", "power.", "l2.counts_")
MAP = {"type": "tensor_map*", "of": "x", "sizes": [2048, 32], "box": [32, 32]}
CASES = {  # a kernel, and the GPU that it runs on; the quickest first
    "rarities": ("rarities", load_gpu("h100", SMALL | {"dram.bus_bits": 256})),
    "copies": ("copies", load_gpu("h100", SMALL | {"sm_count": 4, "dram.bus_bits": 256})),
    "tensor memory": ("tensor memory", load_gpu("b200", SMALL | {"cluster.gpc_sms": [2]})),
    "clusters": ("clusters", load_gpu("b200", SMALL | {"sm_count": 4, "cluster.gpc_sms": [3, 1]})),
    "memory": ("memory", GPU),
    "pipes": ("pipes", GPU),
    "slow doubles": ("pipes", GPU.override({"pipes.fp64_lanes": 2})),
    "cold code": ("pipes", GPU.override({"fetch.launch_prefetch_bytes": 0})),
    "check bits, slow L2": ("memory", GPU.override({"dram.inline_ecc": True, "l2.clock_ratio": 0.8})),
}


@cache
def traces(kernel):
    if kernel == "rarities":
        return [trace_of("\n".join(RARITIES), static_shared_bytes=64)]
    if kernel == "tensor memory":
        return [trace_of("\n".join(TENSOR_MEMORY), grid=2, cluster=2)]
    if kernel == "clusters":
        return [trace_of("\n".join(CLUSTERS), grid=4, cluster=2, static_shared_bytes=64)]
    if kernel == "copies":
        args, buffers = ({"type": "texture", "of": "x"}, MAP, MAP), [FLOATS | {"name": "x"}]
        return [trace_of("\n".join(COPIES), *args, grid=4, buffers=buffers, static_shared_bytes=4104)]
    source = REPOSITORY / "tests/support/every_unit.cu"
    workload = open_workload(source, launch={"kernel": kernel, **LAUNCHES[kernel]}, gpu=GPU)
    return list(workload.launches.untimed_traces())


@cache
def behaviour(case, key=None, value=None):
    """Metrics are left out: they could change with a field that the timing ignores."""
    kernel, gpu = CASES[case]
    (profile,) = simulate(traces(kernel), gpu.override({key: value} if key else {}), Settings(None))
    return profile.cycles, profile.stacks.to_numpy().tolist()


def choices(key):
    """The names that a field's type lists, if any."""
    kind = Gpu
    for part in key.split("."):
        kind = kind.model_fields[part].annotation
    kinds = [kind, *get_args(kind)]
    return [name for each in kinds for name in get_args(each) if isinstance(name, str)]


def other_values(key):
    value = VALUES[key]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, tuple):
        return [value[:2], value[-1:]]
    scaled = [
        value * 2,
        value / 2,
        value * 8,
        value / 8,
        value / 64,
        value + 1,
        value + 20,
        value + 20_000,
        1,
    ]
    return [type(value)(each) for each in (*scaled, 0.1)]


def copying_cycles(gpu):
    return [transfer_cycles(gpu, "host_to_device", 1 << 20, is_pageable) for is_pageable in (False, True)]


def changes_something(key, value):
    try:
        if key.startswith("bus."):
            return copying_cycles(GPU.override({key: value})) != copying_cycles(GPU)
        return any(behaviour(case, key, value) != behaviour(case) for case in CASES)
    except InputError:  # no such GPU, or the launch does not fit it
        return False


@pytest.mark.parametrize(
    "key", [key for key in gpu_keys() if not choices(key) and not key.startswith((*APART, *POLICY_KEYS))]
)
def test_a_number_changes_the_simulation(key):
    assert any(changes_something(key, value) for value in other_values(key))


@pytest.mark.parametrize("key", [key for key in gpu_keys() if choices(key)])
def test_each_choice_gives_a_simulation_of_its_own(key):
    values = [(), *zip(choices(key))] if isinstance(VALUES[key], tuple) else choices(key)
    behaviours = [[behaviour(kernel, key, value) for kernel in LAUNCHES] for value in values]
    assert [value for value, each in zip(values, behaviours, strict=True) if behaviours.count(each) > 1] == []


def test_the_limit_on_clusters_is_applied():
    with pytest.raises(InputError, match=CLUSTER_LIMIT):
        behaviour("clusters", CLUSTER_LIMIT, 1)


def test_a_setting_that_changes_nothing_would_be_noticed():
    assert not changes_something("name", "other")
