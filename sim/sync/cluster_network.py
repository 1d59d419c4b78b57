"""The network between the SMs of a cluster. It turns a packet into a message for each block that it names.

Each SM has a port in and a port out, and takes its messages in the order in which they were sent. A hop is
no shorter than a quantum, so a message is there in time, and has been acted on before its reply is due.
"""

from cyclestack.base.jit import NONE, Record, Span, Table, as_array, compiled, inlined, table, view
from cyclestack.base.jit.language.intrinsics import count_bits, lowest_bit
from cyclestack.models.gpu import MAX_SMS, Gpu
from cyclestack.sim.clocking.units import NEVER, TICKS, as_ticks
from cyclestack.sim.feed.channels import BlockChannel
from cyclestack.sim.memory.crossbar import REMOTE_READ, REMOTE_WRITE, Packet
from cyclestack.traces.coalescing import SECTOR_BYTES, SECTORS_PER_LINE


class Message(Record):
    cycle: int
    following: int  # in its inbox, or among the free ones
    kind: int
    cluster: int
    sender: int  # a rank
    receiver: int
    subject: int  # the news for a barrier; else an ordered request, or NONE
    cause: int  # the blame for a wait that it ends, or NONE
    instruction: int
    bank_ticks: int


class Node(Record):
    first: int  # of its messages
    last: int
    last_cycle: int
    in_free_ticks: int
    out_free_ticks: int
    banks_free_ticks: int  # of what other SMs ask of its shared memory


class Network(Record):
    hop_cycles: int
    sector_ticks: int
    wavefront_ticks: int
    messages: Span[Message]
    free_message: int
    fresh_message: int
    stray: Table[Message] = table(1)  # the first access that found its block gone
    nodes: Table[Node] = table(MAX_SMS)


def set_up_network(network: Network, gpu: Gpu) -> None:
    network.hop_cycles = gpu.cluster.hop_cycles
    network.sector_ticks = as_ticks(SECTOR_BYTES / gpu.cluster.bytes_per_cycle)
    network.wavefront_ticks = as_ticks(gpu.lsu.wavefront_cycles)
    network.free_message = as_array(network.nodes)["first"] = NONE
    network.stray[0].cycle = NEVER


@compiled
def carry(network: Network, packet: Packet, channel: BlockChannel) -> int:
    """Give the cycle in which the last reply is back. The blocks share the packet's work evenly.

    Its `line` is a mask of ranks, its `home` a count of wavefronts, its `access` the messages' subject and
    its `l2_place` their cause.
    """
    ranks, sent, hop, back = int(packet.line), packet.cycle, network.hop_cycles, 0
    others = max(count_bits(ranks & ~(1 << channel.rank)), 1)
    sectors = (packet.sectors + others - 1) // others
    bank_ticks = (packet.home + count_bits(ranks) - 1) // count_bits(ranks) * network.wavefront_ticks
    # The request for each line of a load is as long as a sector.
    outward = (sectors + SECTORS_PER_LINE - 1) // SECTORS_PER_LINE if packet.kind == REMOTE_READ else sectors
    inward = 0 if packet.kind == REMOTE_WRITE else sectors
    while ranks:
        rank = lowest_bit(ranks)
        ranks &= ranks - 1
        own, other = network.nodes[packet.sm], network.nodes[channel.cluster_sms[rank]]
        crosses = int(rank != channel.rank)
        arrives = _pass_ports(network, own, other, outward * crosses, sent) + hop
        message = _append(network, other, max(arrives, other.banks_free_ticks // TICKS))
        other.banks_free_ticks = max(other.banks_free_ticks, message.cycle * TICKS) + bank_ticks
        message.bank_ticks, served = bank_ticks, max(message.cycle, other.banks_free_ticks // TICKS - 1)
        message.kind, message.cluster, message.instruction = packet.kind, channel.cluster, packet.instruction
        message.sender, message.receiver = channel.rank, rank
        message.subject, message.cause = packet.access, packet.l2_place
        back = max(back, served + hop, _pass_ports(network, other, own, inward * crosses, sent) + 2 * hop)
    return back


@inlined
def _pass_ports(network: Network, source: Node, target: Node, sectors: int, cycle: int) -> int:
    """Both ways are booked from the cycle of the packet, so that no later booking holds up an earlier."""
    if not sectors:
        return cycle
    source.out_free_ticks = max(source.out_free_ticks, cycle * TICKS) + sectors * network.sector_ticks
    target.in_free_ticks = max(target.in_free_ticks, cycle * TICKS) + sectors * network.sector_ticks
    return max(source.out_free_ticks, target.in_free_ticks) // TICKS


@inlined
def _append(network: Network, node: Node, cycle: int) -> Message:
    messages, number = view(network.messages), network.free_message
    if number == NONE:
        number, network.fresh_message = network.fresh_message, network.fresh_message + 1
    else:
        network.free_message = messages[number].following
    if node.first == NONE:
        node.first = number
    else:
        messages[node.last].following = number
    node.last, node.last_cycle = number, max(node.last_cycle, cycle)
    messages[number].cycle, messages[number].following = node.last_cycle, NONE
    return messages[number]


@inlined
def next_message(network: Network, sm: int) -> int:
    first = network.nodes[sm].first
    return NEVER if first == NONE else view(network.messages)[first].cycle


@inlined
def take_message(network: Network, sm: int) -> Message:
    """It keeps its contents until the end of the quantum."""
    node, number = network.nodes[sm], network.nodes[sm].first
    message = view(network.messages)[number]
    node.first, message.following, network.free_message = message.following, network.free_message, number
    return message
