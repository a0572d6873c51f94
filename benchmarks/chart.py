"""Draws the convolution ratios: a row for each shape, and a panel for each element type."""

import math
from html import escape

PASSES = {"forward": "#1f77b4", "backward_data": "#ff7f0e", "backward_filter": "#2ca02c"}
PANELS = {"half": "half, NHWC", "float": "float with TF32, NCHW"}
LABELS, PANEL, GAP, ROW, TOP = 215, 310, 25, 18, 62


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def dot(x: float, y: float, colour: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4" fill="{colour}" fill-opacity=".8"/>'


def line(x1: float, y1: float, x2: float, y2: float, colour: str) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{colour}"/>'


def svg(ratios: list[tuple[str, float]]) -> str:
    """Each name is "shape type pass"."""
    shapes = dict.fromkeys(name.rsplit(" ", 2)[0] for name, _ in ratios)
    rows = {shape: i for i, shape in enumerate(shapes)}
    least = math.log2(min(0.8, *(ratio for _, ratio in ratios))) - 0.1
    most = math.log2(max(2.0, *(ratio for _, ratio in ratios))) + 0.1
    width, bottom = LABELS + len(PANELS) * (PANEL + GAP), TOP + ROW * len(rows)

    def left(panel: str) -> int:
        return LABELS + list(PANELS).index(panel) * (PANEL + GAP)

    def across(panel: str, ratio: float) -> float:
        return left(panel) + PANEL * (math.log2(ratio) - least) / (most - least)

    def down(shape: str) -> float:
        return TOP + ROW * (rows[shape] + 0.5)

    parts = [text(10, 20, "PyTorch's time over safednn's", "start")]
    for i, (name, colour) in enumerate(PASSES.items()):
        parts += [dot(330 + 140 * i, 16, colour), text(340 + 140 * i, 20, name, "start")]
    parts += [text(LABELS - 10, down(shape) + 4, shape, "end") for shape in rows]
    for panel, title in PANELS.items():
        parts.append(text(left(panel) + PANEL / 2, TOP - 10, title))
        parts += [line(left(panel), down(s), left(panel) + PANEL, down(s), "#eee") for s in rows]
        for power in range(math.ceil(least), math.floor(most) + 1):
            x = across(panel, 2**power)
            parts.append(line(x, TOP, x, bottom, "#ccc" if power else "#333"))
            parts.append(text(x, bottom + 16, f"{2**power:g}"))
    for name, ratio in ratios:
        shape, panel, call = name.rsplit(" ", 2)
        parts.append(dot(across(panel, ratio), down(shape), PASSES[call]))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom + 26}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
