"""The plug-ins that installed packages declare."""

from functools import cache
from importlib.metadata import entry_points

GROUP = "darkbench.adapters"


@cache
def installed() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=GROUP)}
