"""A comparison as an SVG chart. It is written directly, so that no library's version changes a byte of it."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from bench.records.record import Record
from bench.records.verdicts import is_ranked
from bench.reports.gaps import Gap
from bench.reports.grids import one_line, shown_interval
from bench.reports.names import shown_name
from bench.scoring.metrics import metric_of

# All lengths are in pixels.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_CHARACTER_WIDTH = 7  # roughly
_LONGEST_BAR = 360
_BAR_SPACING = 22
_PANEL_WIDTH = 300
_PANEL_HEIGHT = 180
_PANEL_SPACING = _PANEL_WIDTH + 70
_PANEL_TITLES = {"kept": "Percentage of the clean AP kept"}  # where a metric's name says too little
_CELL_WIDTH = 104
_CELL_HEIGHT = 30
_GAPS_WIDTH = 340  # which fits a phone
_GAPS_MARGIN = 10
_GAP_SPACING = 34
_VERDICT_COLOURS = {"better": "#0072b2", "worse": "#b84a00", "tied": "#555555", None: "#555555"}

# The vertical axis of a sweep, in percent.
_TICK_STEP = 20
_HIGHEST_TICK = 140


def _tag(name: str, text: str = "", **attributes: object) -> str:
    """Return an SVG element. Underscores in the attributes' names become hyphens, and floats get one decimal."""
    listed = ""
    for key, value in attributes.items():
        shown = f"{value:.1f}" if isinstance(value, float) else value
        listed += f' {key.replace("_", "-")}="{shown}"'
    return f"<{name}{listed}>{escape(one_line(text))}</{name}>"


def _svg(width: float, height: float, elements: Sequence[str]) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    background = _tag("rect", width="100%", height="100%", fill="white")
    return "\n".join([head, background, *elements, "</svg>\n"])


def _names_width(records: Sequence[Record]) -> int:
    return 16 + _CHARACTER_WIDTH * max(len(shown_name(record.name)) for record in records)


def _score(record: Record, column: str) -> float:
    return record.metrics[column] or 0.0


def _extent(record: Record, column: str) -> Sequence[float]:
    """Return the two ends of a score's interval, or the score twice if it has none."""
    score = _score(record, column)
    return shown_interval(record.intervals.get(column)) or (score, score)


def _bars(records: Sequence[Record]) -> str:
    """Return a bar for each row's score in the first column, with its interval."""
    column = records[0].columns[0]
    decimals = metric_of(column).decimals
    left = _names_width(records)
    largest = max(_extent(record, column)[1] for record in records) or 1

    def length(value: float) -> float:
        return _LONGEST_BAR * max(value, 0) / largest

    elements = [_tag("text", f"{column}, with 95% intervals; grey rows are not ranked", x=left, y=16)]
    for index, record in enumerate(records):
        y = 28 + _BAR_SPACING * index
        score = _score(record, column)
        low_x, high_x = (left + length(end) for end in _extent(record, column))
        colour = "#56b4e9" if is_ranked(record) else "#bbbbbb"
        elements += [
            _tag("text", shown_name(record.name), x=left - 8, y=y + 12, text_anchor="end"),
            _tag("rect", x=left, y=y, width=length(score), height=16, fill=colour),
            _tag("line", x1=low_x, x2=high_x, y1=y + 8, y2=y + 8, stroke="black"),
            _tag("text", f"{score:.{decimals}f}", x=high_x + 6, y=y + 12),
        ]
    return _svg(left + _LONGEST_BAR + 70, 34 + _BAR_SPACING * len(records), elements)


class _Panel(NamedTuple):
    """The axes of one metric in a sweep."""

    metric: str
    columns: Sequence[str]  # such as `AP noise=0.1`: one for each level of the swept setting
    left: int
    top_value: float

    def x(self, column: str) -> float:
        """Return the horizontal position of a column."""
        return self.left + _PANEL_WIDTH * (self.columns.index(column) + 0.5) / len(self.columns)

    def y(self, value: float) -> float:
        """Return the vertical position of a value, which stops at the top of the panel."""
        return 30 + _PANEL_HEIGHT * (1 - min(value, self.top_value) / self.top_value)


def _panels(records: Sequence[Record]) -> list[_Panel]:
    columns_by_metric: dict[str, list[str]] = {}
    for column in records[0].columns:
        if "=" in column:
            columns_by_metric.setdefault(column.split()[0], []).append(column)
    panels = []
    for index, (metric, columns) in enumerate(columns_by_metric.items()):
        largest = max(_extent(record, column)[1] for record in records for column in columns)
        top_value = min(_TICK_STEP * (largest // _TICK_STEP + 1), _HIGHEST_TICK)
        panels.append(_Panel(metric, columns, 50 + index * _PANEL_SPACING, top_value))
    return panels


def _axes(panel: _Panel) -> list[str]:
    """Return a panel's title, its grid lines and the labels of both axes."""
    left = panel.left
    elements = [_tag("text", _PANEL_TITLES.get(panel.metric, panel.metric), x=left, y=18)]
    for tick in range(0, int(panel.top_value) + 1, _TICK_STEP):
        y = panel.y(tick)
        elements.append(_tag("line", x1=left, x2=left + _PANEL_WIDTH, y1=y, y2=y, stroke="#dddddd"))
        elements.append(_tag("text", str(tick), x=left - 6, y=y + 4, text_anchor="end"))
    for column in panel.columns:
        level = column.partition("=")[2]
        elements.append(_tag("text", level, x=panel.x(column), y=_PANEL_HEIGHT + 46, text_anchor="middle"))
    setting = panel.columns[0].partition("=")[0].split()[-1]
    elements.append(_tag("text", setting, x=left + _PANEL_WIDTH / 2, y=_PANEL_HEIGHT + 62, text_anchor="middle"))
    return elements


def _curve(panel: _Panel, record: Record, colour: str, shift: float) -> list[str]:
    """Return one row's line through a panel, and its intervals, moved sideways by `shift`."""
    x_by_column = {column: panel.x(column) + shift for column in panel.columns if record.metrics[column] is not None}
    points = " ".join(f"{x:.1f},{panel.y(_score(record, column)):.1f}" for column, x in x_by_column.items())
    elements = [_tag("polyline", points=points, fill="none", stroke=colour, stroke_width=2)]
    for column, x in x_by_column.items():
        if interval := record.intervals.get(column):
            elements.append(_tag("line", x1=x, x2=x, y1=panel.y(interval[0]), y2=panel.y(interval[1]), stroke=colour))
    return elements


def _sweep(records: Sequence[Record]) -> str:
    """Return a panel for each metric and a line for each row, from percentages in columns such as `AP noise=0.1`."""
    panels = _panels(records)
    elements = []
    for panel in panels:
        elements += _axes(panel)
        for index, record in enumerate(records):
            colour = _COLOURS[index % len(_COLOURS)]
            shift = 3 * index - 1.5 * len(records)  # so that the rows' intervals do not hide each other
            elements += _curve(panel, record, colour, shift)
            if panel is panels[-1]:  # the legend
                legend_x = panel.left + _PANEL_WIDTH + 12
                elements.append(_tag("text", shown_name(record.name), x=legend_x, y=42 + 18 * index, fill=colour))
    return _svg(len(panels) * _PANEL_SPACING - 10 + _names_width(records), _PANEL_HEIGHT + 72, elements)


def _heat_map(records: Sequence[Record]) -> str:
    """Return a shaded cell for each row and column, from columns such as `AP on lv`."""
    columns = records[0].columns
    metric = metric_of(columns[0])
    left = _names_width(records)
    largest = max(_score(record, column) for record in records for column in columns) or 1
    elements = [_tag("text", f"{metric.name}, trained with each row and tested on each column", x=left, y=16)]
    for column_index, column in enumerate(columns):
        x = left + _CELL_WIDTH * column_index
        centre = x + _CELL_WIDTH // 2
        elements.append(_tag("text", column.removeprefix(f"{metric.name} on "), x=centre, y=38, text_anchor="middle"))
        for row_index, record in enumerate(records):
            y = 46 + _CELL_HEIGHT * row_index
            score = _score(record, column)
            shade = score / largest
            size = {"width": _CELL_WIDTH - 2, "height": _CELL_HEIGHT - 2}
            elements.append(_tag("rect", "", x=x, y=y, **size, fill="#0072b2", fill_opacity=f"{shade:.2f}"))
            label = f"{score:.{metric.decimals}f}"
            label_colour = "white" if shade > 0.7 else "black"
            elements.append(_tag("text", label, x=centre, y=y + 18, text_anchor="middle", fill=label_colour))
    for row_index, record in enumerate(records):
        elements.append(
            _tag("text", shown_name(record.name), x=left - 8, y=64 + _CELL_HEIGHT * row_index, text_anchor="end")
        )
    return _svg(left + _CELL_WIDTH * len(columns) + 8, 52 + _CELL_HEIGHT * len(records), elements)


def gaps_chart(title: str, gaps: Sequence[Gap]) -> str:
    """Return paired differences as SVG: a dot and an interval for each, about a line at zero."""
    ends = [0.0, *(end for gap in gaps for end in gap.interval or [gap.value])]
    lowest = min(ends)
    span = max(ends) - lowest or 1.0
    right = _GAPS_WIDTH - _GAPS_MARGIN

    def x(value: float) -> float:
        return 2 * _GAPS_MARGIN + (_GAPS_WIDTH - 4 * _GAPS_MARGIN) * (value - lowest) / span

    elements = [_tag("text", title, x=_GAPS_MARGIN, y=16, font_weight="bold")]
    y = 18
    for gap in gaps:
        colour = _VERDICT_COLOURS[gap.verdict]
        size = f"{gap.number(gap.value, '+')}{gap.brackets} {gap.verdict or ''}".strip()
        name_y = y + _GAP_SPACING - 12
        needs_two_lines = _CHARACTER_WIDTH * len(gap.name + size) > right - _GAPS_MARGIN
        y += _GAP_SPACING + 14 * needs_two_lines
        elements += [
            _tag("text", gap.name, x=_GAPS_MARGIN, y=name_y),
            _tag("text", size, x=right, y=y - 12, text_anchor="end", fill=colour),
            _tag("line", x1=_GAPS_MARGIN, x2=right, y1=y, y2=y, stroke="#e2e2e2"),
            _tag("line", x1=x(0), x2=x(0), y1=y - 8, y2=y + 8, stroke="black"),
        ]
        if gap.interval:
            low, high = map(x, gap.interval)
            elements.append(_tag("line", x1=low, x2=high, y1=y, y2=y, stroke=colour, stroke_width=3))
        fill = colour if gap.verdict else "white"
        elements.append(_tag("circle", cx=x(gap.value), cy=y, r=4.5, fill=fill, stroke=colour))
    bottom = y + 22
    legend = "Bars are 95% intervals." if gaps[0].verdict else "Hollow dots have no verdict."
    elements.append(_tag("text", "0", x=x(0), y=bottom, text_anchor="middle"))
    elements.append(_tag("text", f"In {gaps[0].unit}. {legend}", x=_GAPS_MARGIN, y=bottom + 16, fill="#555555"))
    return _svg(_GAPS_WIDTH, bottom + 24, elements)


_STYLES = {"bars": _bars, "sweep": _sweep, "heat map": _heat_map}


def chart(records: Sequence[Record], style: str) -> str | None:
    """Return a comparison as SVG in an experiment's style of chart, or None unless two rows or more have a score."""
    first_column = records[0].columns[0]
    scored = [record for record in records if record.metrics.get(first_column) is not None]
    return _STYLES[style](scored) if len(scored) >= 2 else None
