"""The leaderboards' charts as PDF, for a paper."""

import io
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml.ElementTree import fromstring
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

_POINTS_PER_INCH = 72  # so that a pixel of the chart is a point
_TEXT_POINTS = 10.5  # DejaVu Sans is wider than a browser's sans-serif
_ALIGNMENTS = {"start": "left", "middle": "center", "end": "right"}


def _draw(axes: Axes, element: Element) -> None:
    """Draw one of the few kinds of element that `charts.py` writes."""

    def numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    kind = element.tag.rpartition("}")[2]
    fill = element.get("fill", "black")
    stroke: dict[str, Any] = {"color": element.get("stroke"), "linewidth": float(element.get("stroke-width", 1))}
    if kind == "text":
        x, y = numbers("x", "y")
        alignment = _ALIGNMENTS[element.get("text-anchor", "start")]
        axes.text(x, y, element.text or "", color=fill, ha=alignment, size=_TEXT_POINTS, parse_math=False)
    elif kind == "line":
        axes.plot(numbers("x1", "x2"), numbers("y1", "y2"), solid_capstyle="butt", zorder=1, **stroke)
    elif kind == "polyline":
        points = [point.split(",") for point in element.attrib["points"].split()]
        axes.plot([float(x) for x, _ in points], [float(y) for _, y in points], zorder=1, **stroke)
    elif kind == "circle":
        x, y, radius = numbers("cx", "cy", "r")
        axes.add_patch(Circle((x, y), radius, facecolor=fill, edgecolor=element.get("stroke"), zorder=2))
    elif "x" in element.attrib:  # any rectangle but the background
        x, y, width, height = numbers("x", "y", "width", "height")
        opacity = float(element.get("fill-opacity", 1))
        axes.add_patch(Rectangle((x, y), width, height, facecolor=fill, alpha=opacity, zorder=0))


def as_pdf(chart: str) -> bytes:
    """Return an SVG chart of ours as a vector PDF, with its font embedded as TrueType."""
    root = fromstring(chart)
    width = float(root.attrib["width"])
    height = float(root.attrib["height"])
    figure = Figure((width / _POINTS_PER_INCH, height / _POINTS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    for element in root:
        _draw(axes, element)
    output = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # publishers refuse the default, Type 3
        figure.savefig(output, format="pdf", bbox_inches="tight", pad_inches=0, metadata={"CreationDate": None})
    return output.getvalue()
