"""Telling how long a run will still take, from trials and from the stages that it has built."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from bench.experiments.forecast import forecast, known_costs
from bench.experiments.jobs import missing_stages
from bench.runtime.progress import in_words, say
from bench.stages.cache import Stage
from bench.stages.costs import Cost
from bench.stages.run import Run

_SECONDS_BETWEEN_NOTICES = 60


class TimeLeft:
    """The long stages that are still to be built, with what is known of their costs."""

    def __init__(self, run: Run, wanted: Sequence[Stage[Any]], lanes: int) -> None:
        self.missing = missing_stages(wanted)
        self.costs = known_costs(run, wanted)
        self.lanes = lanes
        self.said_at = time.monotonic()

    def _long_stages(self) -> Mapping[str, str]:
        """Return the sort of each long stage that is left, by its key."""
        return {key: stage.work.sort for key, stage in self.missing.items() if stage.work}

    def sentence(self) -> str | None:
        """Return the time that is left as a sentence, or None if nothing is known of it."""
        left = self._long_stages()
        costs = {key: self.costs[key] for key in left if key in self.costs}
        if not costs:
            return None
        duration = in_words(forecast(self.missing, costs, self.lanes).seconds)
        if len(costs) == len(left):
            return f"Time left: about {duration}."
        return (
            f"Time left: over {duration}, since {len(left) - len(costs)} of {len(left)} long stages are not timed yet."
        )

    def note(self, built: Stage[Any], seconds: float) -> None:
        """Take a stage's time for that of all of its sort, and now and then say what is left."""
        self.missing.pop(built.key, None)
        if built.work is None:
            return
        self.costs |= {key: Cost(seconds) for key, sort in self._long_stages().items() if sort == built.work.sort}
        if time.monotonic() - self.said_at >= _SECONDS_BETWEEN_NOTICES and (sentence := self.sentence()):
            say(sentence)
            self.said_at = time.monotonic()
