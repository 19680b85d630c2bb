"""What an adaptation came to: its scores before and after, as JSON, as a table and as a model card."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from bench.reports.grids import Cell, Grid, Value
from bench.scoring.estimates import Estimate, number
from bench.scoring.metrics import metric_of
from bench.scoring.ranking import Verdict, verdict_of


class Change(NamedTuple):
    """One score on one test set, before and after the adaptation."""

    test: str  # "night" or "day"
    metric: str
    before: Estimate
    after: Estimate

    @property
    def difference(self) -> Estimate:
        """After less before, paired by test unit."""
        return self.after.minus(self.before)

    @property
    def verdict(self) -> Verdict | None:
        """Whether the adapted model is better on test sets like this one, or None if a score is missing."""
        if number(self.difference.value) is None:
            return None
        return verdict_of(self.difference.value, self.difference.interval(), self.metric)


class Adapted(NamedTuple):
    """An adapted model, and how it was made."""

    output: str
    model: str
    classes: Sequence[str]
    short_side: int | None
    is_transformers_model: bool
    bright: str
    synthesizer: str
    darkened_share: float
    steps: dict[str, int]  # by phase
    training_minutes: float
    licence: str
    before: str  # what the adapted model is compared with
    changes: Sequence[Change]

    def as_json(self) -> dict[str, Any]:
        """Return it as `bench adapt --json` prints it."""
        changes = []
        for change in self.changes:
            low, high = change.difference.interval() or (None, None)
            scores = {"before": change.before, "after": change.after, "difference": change.difference}
            values = {name: number(score.value) for name, score in scores.items()}
            about = {"test": change.test, "metric": change.metric}
            changes.append(about | values | {"low": low, "high": high, "verdict": change.verdict})
        return self._asdict() | {"classes": list(self.classes), "changes": changes}

    def training_sentence(self) -> str:
        """Return one sentence on what it was trained on."""
        darkening = "with no darkening"
        if self.darkened_share:
            darkening = f"with {self.darkened_share:.0%} of the samples darkened by {self.synthesizer}"
        steps = sum(self.steps.values())
        return f"{self.model} was trained on {self.bright} for {steps:,} steps, {darkening}."

    def grid(self) -> Grid:
        """Return the table of its scores. Its notes say so plainly if any got worse."""
        rows: list[list[Cell]] = []
        for change in self.changes:
            decimals = metric_of(change.metric).decimals
            scores = [Value(number(score.value), decimals) for score in (change.before, change.after)]
            difference = Value(number(change.difference.value), decimals, change.difference.interval())
            rows.append([change.test, change.metric, *scores, difference, change.verdict or ""])
        notes = []
        for test, when in (("night", "at night"), ("day", "by day")):
            if worse := [change.metric for change in self.changes if change.test == test and change.verdict == "worse"]:
                notes.append(f"The adapted model is worse {when}, in {', '.join(worse)}.")
        notes.append(
            f"Before is {self.before}. Brackets are paired 95% intervals over the test set, for this training."
        )
        return Grid("Before and after", ["test", "metric", "before", "after", "difference", "verdict"], rows, notes)

    def provenance(self) -> list[str]:
        """Return the paragraphs of the model card that say how it was made."""
        return [
            f"{self.training_sentence()} No night label was used.",
            f"The licence of the model that it started from: {self.licence}. The training data has its own terms.",
        ]
