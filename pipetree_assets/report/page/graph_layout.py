"""Places tables in columns by depth, so that edges are short, cross little and pass behind no table."""

from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from pipetree_assets.graph.dependencies import Graph

ROW_HEIGHT = 36
_LANE_HEIGHT = 6
# Past this many, long edges go straight, so that the work stays in proportion to the graph.
_MAX_LANES = 20_000
_SWEEPS = 3


@dataclass(eq=False)
class Slot:
    """A table's place in its column, or the lane through which its edges cross a later column."""

    column: int
    height: int
    # Of its middle.
    y: float = 0
    before: list["Slot"] = field(default_factory=list)
    after: list["Slot"] = field(default_factory=list)


def lay_out(graph: Graph) -> dict[str, list[Slot]]:
    """Gives each table its own slot, then a lane in each column on the way to its furthest child."""
    spans = {
        fqn: max((graph.depth[child] for child in children), default=0) - graph.depth[fqn] - 1
        for fqn, children in graph.declared_children.items()
    }
    has_lanes = sum(span for span in spans.values() if span > 0) <= _MAX_LANES
    tracks = {fqn: [Slot(graph.depth[fqn], ROW_HEIGHT)] for fqn in graph.declared_children}
    columns: dict[int, list[Slot]] = defaultdict(list)
    for fqn, track in tracks.items():
        for _ in range(spans[fqn] if has_lanes else 0):
            track.append(Slot(track[-1].column + 1, _LANE_HEIGHT))
            _link(track[-2], track[-1])
        for child in graph.declared_children[fqn]:
            _link(track[: graph.depth[child] - graph.depth[fqn]][-1], tracks[child][0])
        for slot in track:
            columns[slot.column].append(slot)
    ordered = [columns[index] for index in sorted(columns)]
    height = max(sum(slot.height for slot in column) for column in ordered)
    for column in ordered:
        _place(column, dict.fromkeys(column, 0), height)
    for _ in range(_SWEEPS):
        for column in ordered[1:]:
            _place(column, {slot: fmean(other.y for other in slot.before) for slot in column}, height)
        for column in reversed(ordered[:-1]):
            _place(column, {slot: fmean(other.y for other in slot.after or [slot]) for slot in column}, height)
    for column in ordered[1:]:
        _place(column, {slot: fmean(other.y for other in slot.before) for slot in column}, height)
    return tracks


def _link(left: Slot, right: Slot) -> None:
    left.after.append(right)
    right.before.append(left)


def _place(column: list[Slot], wanted: dict[Slot, float], height: int) -> None:
    """Put each slot as near to where it wants to be as the others allow: slots that collide move as one block."""
    column.sort(key=wanted.__getitem__)
    # For each block: the sum of its slots' wished-for gaps above them, and their number.
    blocks: list[tuple[float, int]] = []
    stacked = 0
    for slot in column:
        slot.y = stacked + slot.height / 2
        stacked += slot.height
        total, count = wanted[slot] - slot.y, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            above = blocks.pop()
            total, count = total + above[0], count + above[1]
        blocks.append((total, count))
    gaps = (min(max(total / count, 0), height - stacked) for total, count in blocks for _ in range(count))
    for slot, gap in zip(column, gaps, strict=True):
        slot.y += gap
