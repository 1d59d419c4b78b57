"""Tells the policies the sizes of the parts that they steer."""

from collections.abc import Mapping

from cyclestack.models.gpu import Gpu
from cyclestack.models.policy_files import POLICY_KEYS
from cyclestack.sim.engine.simulation import Portion, counter_layout
from cyclestack.sim.ledger.events import Scope
from cyclestack.sim.memory.contents import L2Contents
from cyclestack.sim.memory.tags import sets_of
from cyclestack.sim.policies.compiler.wiring import Plugs, Socket, is_default
from cyclestack.sim.policies.kinds import Unit


def plugs_for(gpu: Gpu, instances: Mapping[Scope, int], contents: L2Contents) -> Plugs:
    warps, slices = -(-gpu.sm.max_warps // gpu.sm.schedulers) * gpu.sm.schedulers, instances[Scope.SLICE]
    l1 = Unit(gpu, sets_of(gpu.l1.size_bytes, gpu.l1.ways), gpu.l1.ways, warps, slices)
    l2 = Unit(gpu, int(contents.partitions[0].cache.sets), gpu.l2.ways, warps, slices)
    sockets = {
        **dict.fromkeys(
            ("sm.warp_policy", "l1.replacement", "l1.prefetcher"), Socket(l1, instances[Scope.SM])
        ),
        **dict.fromkeys(("l2.prefetcher", "dram.mapping"), Socket(l2, 1)),
        "launch.dispatcher": Socket(l1, 1),
        "l2.replacement": Socket(l2, gpu.l2.partitions),
        "dram.scheduler": Socket(l2, instances[Scope.CHANNEL]),
    }
    return Plugs(gpu, sockets, contents.policy_states)


def check_policies(gpu: Gpu) -> None:
    """Refuse all that can be seen to be wrong with them before a launch. What they compile is kept."""
    if gpu.policy or not all(is_default(gpu, key) for key in POLICY_KEYS):
        plugs_of(gpu)


def plugs_of(gpu: Gpu) -> Plugs:
    return plugs_for(gpu, counter_layout(gpu, Portion(1)).instances, L2Contents(gpu))
