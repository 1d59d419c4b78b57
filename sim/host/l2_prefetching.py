"""Brings the state of L2 that a request needs into the host's cache."""

from cyclestack.base.jit import inlined, view
from cyclestack.base.jit.language.intrinsics import prefetch_address
from cyclestack.sim.memory.crossbar import Packet
from cyclestack.sim.memory.l2_state import L2, partition_of
from cyclestack.sim.memory.tags import tags_address, way_address


@inlined
def prefetch_l2_tags(l2: L2, request: Packet) -> None:
    prefetch_address(tags_address(l2.partitions[request.home].cache, request.l2_place))
    prefetch_address(tags_address(l2.partitions[partition_of(l2, request.sm)].cache, request.l2_place))


@inlined
def prefetch_l2_ways(l2: L2, request: Packet) -> None:
    home, near = l2.partitions[request.home], l2.partitions[partition_of(l2, request.sm)]
    prefetch_address(way_address(home.cache, view(home.ways), request.l2_place))
    prefetch_address(way_address(near.cache, view(near.ways), request.l2_place))
