"""A line chart of scores over runs, as SVG."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import text
from .markup import Html, tag

_WIDTH, _HEIGHT = 1100, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 12, 12, 30
_COLORS = 8
_LABELS = 6


class Run(NamedTuple):
    name: str
    url: str
    scores: dict[str, float]


def _y(score: float) -> float:
    return round(_TOP + (1 - score) * (_HEIGHT - _TOP - _BOTTOM), 1)


def _axes(runs: Sequence[Run], xs: list[float]) -> Iterator[Html]:
    for score in (0, 0.25, 0.5, 0.75, 1):
        yield tag("line.grid", x1=_LEFT, x2=_WIDTH - _RIGHT, y1=_y(score), y2=_y(score))
        yield tag("text", text.percent(score), x=_LEFT - 8, y=_y(score) + 4, text_anchor="end")
    for position in range(len(runs) - 1, -1, -((len(runs) - 1) // _LABELS + 1)):
        name, x = runs[position].name, xs[position]
        # Names of runs tend to differ at their ends.
        short = name if len(name) <= 22 else f"{name[:10]}…{name[-11:]}"
        anchor = "end" if x > _WIDTH - len(short) * 3.5 else "start" if x < len(short) * 3.5 else "middle"
        yield tag("text", short, x=x, y=_HEIGHT - 8, text_anchor=anchor)


def _series(name: str, runs: Sequence[Run], xs: list[float]) -> Iterator[Html]:
    scored = [(x, _y(run.scores[name]), run) for x, run in zip(xs, runs, strict=True) if name in run.scores]
    yield tag("polyline", points=" ".join(f"{x},{y}" for x, y, _ in scored))
    for x, y, run in scored:
        tip = tag("title", f"{text.label(run.name)}\n{text.label(name)}: {run.scores[name]:.2%}")
        yield tag("a", tag("circle", tip, cx=x, cy=y, r=4), href=run.url)


def score_chart(title: str, runs: Sequence[Run]) -> Html:
    """`runs` are oldest first. Each point links to its run."""
    step = (_WIDTH - _LEFT - _RIGHT) / len(runs)
    xs = [round(_LEFT + (position + 0.5) * step, 1) for position in range(len(runs))]
    names = sorted({name for run in runs for name in run.scores})
    colors = {name: f"color-{position % _COLORS}" for position, name in enumerate(names)}
    lines = (tag(f"g.{colors[name]}", _series(name, runs, xs)) for name in names)
    legend = (tag(f"span.key.{colors[name]}", text.label(name)) for name in names)
    return tag(
        "section.panel.chart",
        tag("header", tag("h2", title), legend),
        tag("svg", _axes(runs, xs), lines, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", aria_label=title),
    )
