"""The plug-ins that installed packages declare."""

from functools import cache
from importlib.metadata import entry_points

GROUP = "darkbench.adapters"


@cache
def installed() -> dict[str, str]:
    """Return the `module:Name` of each installed plug-in, by its name."""
    return {point.name: point.value for point in entry_points(group=GROUP)}
