"""The section with the hierarchical roofline and the instruction roofline."""

from collections.abc import Iterator, Mapping, Sequence
from math import log10
from typing import Any

from cyclestack.analysis.roofline import Ceilings, RooflinePoint, roof_label, roof_shares
from cyclestack.report.pages import charts
from cyclestack.report.pages.blocks import Chart, Section
from cyclestack.traces.coalescing import SECTOR_BYTES

_ROOF = "#5b6675"
_LEVEL_COLOURS = {"l1": "#56B4E9", "l2": "#0072B2", "dram": "#009E73"}
_SYMBOLS = {"simulated": "circle", "measured": "diamond-open"}
_MARGIN = 4  # times, between the outermost point or ridge and the frame

_Place = tuple[RooflinePoint, Mapping[str, float], float]  # the intensity at each level, and the rate


def roofline_section(ceilings: Ceilings, points: Sequence[RooflinePoint]) -> Section:
    """The lead speaks of the first point."""
    name, share = next(iter(roof_shares(points[0], ceilings).items()))
    lead = f"The nearest of the {ceilings.kind} ceilings is that of {roof_label(name)}, at {share:.0%}."
    figures = []
    if places := [(each, each.flop_per_byte, each.gflop_per_s) for each in points if each.flop_per_byte]:
        used = {name for each in points for name in each.flops} | {"fp32"}
        flat = {name: roof for name, roof in ceilings.gflop_per_s.items() if name in used}
        plot = _plot(flat, ceilings.gb_per_s, places, "FLOP per byte", "GFLOP/s")
        figures.append(Chart("Hierarchical roofline", plot))
    else:
        lack = "memory traffic" if points[0].flops else "FLOPs"
        lead += f" With no {lack}, the kernel has no place on the hierarchical roofline."
    places = [(each, each.instructions_per_transaction, each.lane_gips) for each in points]
    if ceilings.warp_gips and (places := [place for place in places if place[1] and place[2]]):
        slopes = {level: rate / SECTOR_BYTES for level, rate in ceilings.gb_per_s.items()}
        units = "warp instructions per transaction", "G warp instructions/s"
        plot = _plot({"issue": ceilings.warp_gips}, slopes, places, *units)
        figures.append(Chart("Instruction roofline", plot, "Instructions are counted in full warps."))
    return Section("Roofline", lead, figures)


def _plot(
    flat: Mapping[str, float], slopes: Mapping[str, float], places: Sequence[_Place], x_unit: str, y_unit: str
) -> dict[str, Any]:
    top = max(flat.values())
    xs = [x for _, intensities, _ in places for x in intensities.values()] + [
        top / s for s in slopes.values()
    ]
    ys = [*(rate for *_, rate in places), *flat.values()]
    left, right = min(xs) / _MARGIN, max(xs) * _MARGIN
    x_axis = charts.axis(x_unit, log=True, range=[log10(left), log10(right)])
    y_axis = charts.axis(y_unit, log=True, range=[log10(min(ys) / 10), log10(max(ys) * 2)])
    return charts.plot([*_roofs(flat, slopes, left, right), *_markers(places)], x_axis, y_axis, 360)


def _roofs(
    flat: Mapping[str, float], slopes: Mapping[str, float], left: float, right: float
) -> Iterator[dict[str, Any]]:
    top, steepest = max(flat.values()), max(slopes.values())
    for level, slope in slopes.items():
        colour = _LEVEL_COLOURS.get(level, _ROOF)
        yield charts.series(roof_label(level), [left, top / slope], [left * slope, top], colour)
    for name, roof in flat.items():
        label = {
            "text": ["", f"{roof_label(name)} {roof:,.0f}"],
            "textposition": "top left",
            "showlegend": False,
        }
        yield charts.series(name, [roof / steepest, right], [roof, roof], _ROOF, "lines+text", **label)


def _markers(places: Sequence[_Place]) -> Iterator[dict[str, Any]]:
    for point, intensities, rate in places:
        colours = [_LEVEL_COLOURS[level] for level in intensities]
        marker = {
            "color": colours,
            "size": 12,
            "symbol": _SYMBOLS[point.kind],
            "line": {"width": 2, "color": "#fff"},
        }
        labels, rates = [*map(roof_label, intensities)], [rate] * len(intensities)
        yield charts.series(
            point.kind, intensities.values(), rates, _ROOF, "markers", marker=marker, text=labels
        )
