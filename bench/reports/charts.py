"""A comparison as an SVG chart. Written directly, so that no library's version changes a byte of it."""

from collections.abc import Sequence
from html import escape

from bench.records.record import Record
from bench.reports.grids import decimals, one_line

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_CHARACTER = 7  # pixels, roughly


def _tag(name: str, text: str = "", **attributes: object) -> str:
    listed = "".join(
        f' {key.replace("_", "-")}="{f"{value:.1f}" if isinstance(value, float) else value}"'
        for key, value in attributes.items()
    )
    return f"<{name}{listed}>{escape(one_line(text))}</{name}>"


def _svg(width: float, height: float, parts: Sequence[str]) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, _tag("rect", width="100%", height="100%", fill="white"), *parts, "</svg>\n"])


def _margin(records: Sequence[Record]) -> int:
    return 16 + _CHARACTER * max(len(record.name) for record in records)


def _bars(records: Sequence[Record], metric: str) -> str:
    left, span = _margin(records), 360
    most = max((record.intervals.get(metric) or (0, record.metrics[metric] or 0))[1] for record in records) or 1
    parts = [_tag("text", f"{metric}, with 95% intervals; grey rows are not ranked", x=left, y=16)]
    for place, record in enumerate(records):
        y, value = 28 + 22 * place, record.metrics[metric] or 0.0
        low, high = (left + span * max(end, 0) / most for end in record.intervals.get(metric) or (value, value))
        parts += [
            _tag("text", record.name, x=left - 8, y=y + 12, text_anchor="end"),
            _tag(
                "rect",
                x=left,
                y=y,
                width=span * max(value, 0) / most,
                height=16,
                fill="#56b4e9" if record.kind == "retrained" else "#bbbbbb",
            ),
            _tag("line", x1=low, x2=high, y1=y + 8, y2=y + 8, stroke="black"),
            _tag("text", f"{value:.{decimals(metric)}f}", x=high + 6, y=y + 12),
        ]
    return _svg(left + span + 70, 34 + 22 * len(records), parts)


def _sweep(records: Sequence[Record]) -> str:
    """Columns such as `AP noise=0.1`: a panel for each first word, and a line for each row."""
    parts, width, height = [], 300, 180
    for panel, (kind, title) in enumerate((("AP", "AP"), ("kept", "Percentage of the clean AP kept"))):
        columns, left = [name for name in records[0].columns if name.startswith(f"{kind} ")], 50 + panel * (width + 70)
        ends = [
            (record.intervals.get(name) or (0, record.metrics[name] or 0))[1] for record in records for name in columns
        ]
        most = min(20 * (max(ends) // 20 + 1), 140)
        xs = [left + width * (place + 0.5) / len(columns) for place in range(len(columns))]

        def y_of(value: float, most: float = most) -> float:
            return 30 + height * (1 - min(value, most) / most)

        parts.append(_tag("text", title, x=left, y=18))
        for tick in range(0, int(most) + 1, 20):
            parts.append(_tag("line", x1=left, x2=left + width, y1=y_of(tick), y2=y_of(tick), stroke="#dddddd"))
            parts.append(_tag("text", str(tick), x=left - 6, y=y_of(tick) + 4, text_anchor="end"))
        parts += [
            _tag("text", name.partition("=")[2], x=x, y=height + 46, text_anchor="middle")
            for x, name in zip(xs, columns, strict=True)
        ]
        parts.append(
            _tag(
                "text", columns[0].split()[1].partition("=")[0], x=left + width / 2, y=height + 62, text_anchor="middle"
            )
        )
        for number, record in enumerate(records):
            colour, shift = _COLOURS[number % len(_COLOURS)], 3 * number - 1.5 * len(records)
            points = [
                (x + shift, name) for x, name in zip(xs, columns, strict=True) if record.metrics[name] is not None
            ]
            path = " ".join(f"{x:.1f},{y_of(record.metrics[name] or 0):.1f}" for x, name in points)
            parts.append(_tag("polyline", points=path, fill="none", stroke=colour, stroke_width=2))
            for x, name in points:
                if interval := record.intervals.get(name):
                    parts.append(_tag("line", x1=x, x2=x, y1=y_of(interval[0]), y2=y_of(interval[1]), stroke=colour))
            if panel:
                parts.append(_tag("text", record.name, x=left + width + 12, y=42 + 18 * number, fill=colour))
    return _svg(2 * width + 130 + _margin(records), height + 72, parts)


def _heat_map(records: Sequence[Record]) -> str:
    left, cell, columns = _margin(records), 104, records[0].columns
    most = max(record.metrics[name] or 0 for record in records for name in columns) or 1
    parts = [_tag("text", "AP, trained with each row and tested on each column", x=left, y=16)]
    for place, name in enumerate(columns):
        x = left + cell * place
        parts.append(_tag("text", name.removeprefix("AP on "), x=x + cell // 2, y=38, text_anchor="middle"))
        for row, record in enumerate(records):
            share, y = (value := record.metrics[name] or 0) / most, 46 + 30 * row
            parts.append(_tag("rect", x=x, y=y, width=cell - 2, height=28, fill="#0072b2", fill_opacity=f"{share:.2f}"))
            parts.append(
                _tag(
                    "text",
                    f"{value:.1f}",
                    x=x + cell // 2,
                    y=y + 18,
                    text_anchor="middle",
                    fill="white" if share > 0.7 else "black",
                )
            )
    parts += [
        _tag("text", record.name, x=left - 8, y=64 + 30 * row, text_anchor="end") for row, record in enumerate(records)
    ]
    return _svg(left + cell * len(columns) + 8, 52 + 30 * len(records), parts)


def chart(records: Sequence[Record]) -> str | None:
    metric = records[0].columns[0]
    if len(scored := [record for record in records if record.metrics.get(metric) is not None]) < 2:
        return None
    special = {"darkness": _sweep, "transfer": _heat_map}.get(records[0].table)
    return special(scored) if special else _bars(scored, metric)
