"""How much of a test set a table used."""

from collections.abc import Sequence

from msgspec import Struct

from bench.media.footage import Footage


class Coverage(Struct, frozen=True, omit_defaults=True):
    """The test units that were scored, of all that the set has. Frames are counted where a unit has several."""

    data: str
    unit: str  # in the plural, such as "videos"
    used: int
    of: int
    frames_used: int | None = None
    frames_of: int | None = None

    @property
    def is_whole(self) -> bool:
        """Tell whether nothing was left out."""
        return (self.used, self.frames_used) == (self.of, self.frames_of)

    def __str__(self) -> str:
        units = f"{self.used:,} of {self.of:,} test {self.unit} of {self.data}"
        return units if self.frames_of is None else f"{units} ({self.frames_used:,} of {self.frames_of:,} frames)"


def coverage_of(data: str, unit: str, used: Sequence[Footage], whole: Sequence[Footage]) -> Coverage:
    """Return the coverage of the test set `whole` by `used`. Frames are not counted if every unit is a still."""
    frames_used = sum(footage.length for footage in used)
    frames_of = sum(footage.length for footage in whole)
    if frames_of == len(whole):
        return Coverage(data, unit, len(used), len(whole))
    return Coverage(data, unit, len(used), len(whole), frames_used, frames_of)
