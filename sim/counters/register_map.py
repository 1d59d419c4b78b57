"""The register interface of one unit of the hybrid array, which the RTL and its test vectors share."""

from dataclasses import dataclass
from enum import IntEnum

from cyclestack.models.counter_design import HybridDesign

SIGNAL_CODE_BITS = 3  # for an index into `selection.SIGNALS`


class Register(IntEnum):
    """The top two bits of an address. The rest name a counter."""

    COUNT = 0
    THRESHOLD = 1
    CONFIG = 2  # the signal mode, and above it the input
    CONTROL = 3  # bit 0 runs the unit; the counter is ignored


@dataclass(frozen=True)
class Widths:
    index: int
    amount: int
    events: int
    config: int
    data: int

    @classmethod
    def of(cls, design: HybridDesign) -> "Widths":
        amount = design.max_increment.bit_length()
        config = SIGNAL_CODE_BITS + (design.inputs_per_counter - 1).bit_length()
        return cls(
            index=max(1, (design.counters - 1).bit_length()),
            amount=amount,
            events=design.counters * design.inputs_per_counter * amount,
            config=config,
            data=max(design.counter_bits, config),
        )

    @property
    def address(self) -> int:
        return self.index + 2
