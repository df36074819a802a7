"""Where each method lies in the picture under the verdict. It is plain SVG, so it is there at once, and prints."""

from collections.abc import Mapping
from typing import NamedTuple

from scimc.analysis.verdict import advice
from scimc.analysis.verdict.harms import CHECKS
from scimc.analysis.verdict.models import Purpose, RankedMethod, Verdict
from scimc.data.study import RAW

LEFT, RIGHT, TOP, BOTTOM = 62, 540, 14, 214  # the plot's area, in the picture's own units
LINE, LETTER = 13, 6.5  # the height and width of a label's text
MOST_LABELS = 8
LARGEST_LOSS = -1  # a method that doubles the error is drawn at the edge


class Dot(NamedTuple):
    x: float
    y: float
    label: str
    label_y: float | None  # None where there is no room
    is_advised: bool
    description: str


class Picture(NamedTuple):
    dots: list[Dot]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    limit_y: float


def gain_and_harm(verdict: Verdict, labels: Mapping[str, str]) -> Picture:
    raw = verdict.scores[verdict.ranking.index(RAW)]
    gains = [max(advice.gain(entry, raw), LARGEST_LOSS) for entry in verdict.scores]
    harms = [_worst_harm(entry) for entry in verdict.scores]
    low, high, top = min(gains) - 0.05, max(gains) + 0.05, max(2, *harms) * 1.05

    def x_of(gain: float) -> float:
        return round(LEFT + (gain - low) / (high - low) * (RIGHT - LEFT), 1)

    def y_of(harm: float) -> float:
        return round(BOTTOM - 8 - harm / top * (BOTTOM - 8 - TOP), 1)

    dots: list[Dot] = []
    for entry, gain, harm in zip(verdict.scores, gains, harms, strict=True):
        x, y, label = x_of(gain), y_of(harm), labels[entry.method]
        is_named = len(dots) < MOST_LABELS or entry is raw
        near = [
            dot.label_y for dot in dots if dot.label_y and abs(dot.x - x) < LETTER * max(len(label), len(dot.label))
        ]
        places = (y + shift * LINE for shift in (0, -1, 1, -2, 2))
        free = (
            at for at in places if is_named and TOP <= at <= BOTTOM and all(abs(at - other) >= LINE for other in near)
        )
        description = (
            f"{label}: {abs(gain):.0%} {'less' if gain >= 0 else 'more'} error; harm at {harm:.1f} times the limit"
        )
        dots.append(
            Dot(x, y, label, next(free, None), entry.method in {item.method for item in verdict.advice}, description)
        )
    step = 0.1 if high - low < 0.7 else 0.25
    x_ticks = {f"{tick * step:.0%}": x_of(tick * step) for tick in range(-10, 11) if low <= tick * step <= high}
    y_ticks = {f"{tick}x" if tick else "0": y_of(tick) for tick in range(int(top) + 1)}
    return Picture(dots, x_ticks, y_ticks, y_of(1))


def _worst_harm(entry: RankedMethod) -> float:
    """Of those that rule out even viewing, as a multiple of its limit."""
    return max(
        max(((harm.value or 0) - (harm.raw_value or 0)) / CHECKS[harm.id].tolerance, harm.harmful)
        for harm in entry.harms
        if Purpose.VIEWING in harm.purposes
    )
