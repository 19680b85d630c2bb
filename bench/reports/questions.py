"""The questions that the leaderboards open with, each answered in one sentence from the records."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bench.records.record import Record
from bench.records.verdicts import SEEDS_FOR_A_WINNER, is_ranked, merit
from bench.reports.evidence import basis, most_telling_first
from bench.reports.gaps import Gap, gaps_between, head_gaps, scored_rows, why_no_verdict
from bench.reports.names import listed, shown_name
from bench.runtime.methods import THEN

NO_VERDICT = "no verdict"
NOT_RUN = "not run yet"

_PLAIN_CONTROLS = ("clean", "brightened")
_CHANGES = {"better": "helps", "worse": "hurts", "tied": "tied", None: NO_VERDICT}
_BEFORE_ADAPTING = ("off-the-shelf", "bright-start")  # the rows of nod


class Finding(NamedTuple):
    """What one comparison answers."""

    records: Sequence[Record]
    verdict: str  # a word or two
    sentence: str
    plot_title: str
    plotted: Sequence[Gap]

    @property
    def basis(self) -> str:
        """The data, the scale and the seeds, in words."""
        return basis(self.records)

    @property
    def table(self) -> str:
        """The experiment that it comes from."""
        return self.records[0].table

    @property
    def plot_in_words(self) -> str:
        """What its plot shows, for those who cannot see it."""
        return f"{self.plot_title}: {'; '.join(f'{gap.name} {gap.size}' for gap in self.plotted)}"


class Question(NamedTuple):
    """A question, and how a comparison answers it."""

    name: str
    text: str
    tables: Sequence[str]  # that can answer it; the first is the one to run
    finding: Callable[[Sequence[Record]], Finding | None]  # None if the comparison lacks the rows


class Answer(NamedTuple):
    """A question with all that the records say about it."""

    question: Question
    findings: list[Finding]  # the most telling first

    @property
    def command(self) -> str:
        """The command that gives a verdict."""
        return f"bench run {self.question.tables[0]} --seeds {SEEDS_FOR_A_WINNER}"

    @property
    def chart_file(self) -> str:
        """Where the plot of its first finding lies below the leaderboards folder."""
        return f"answers/{self.question.name}.svg"


def _blind_spot(gap: Gap) -> str:
    """Return the clause that follows a tie, since a tie does not show two rows equal."""
    if gap.resolution is None:
        return ""
    return f"; a difference under about {gap.number(gap.resolution)} {gap.unit} could be missed"


def _names(gaps: Sequence[Gap]) -> str:
    return listed(gap.other for gap in gaps)


def _about_controls(leads: Sequence[Gap]) -> str:
    """Return a clause on the strongest plain control, if the best synthesizer does not beat it."""
    unbeaten = [lead for lead in leads if lead.verdict != "better" and (lead.verdict or lead.value <= 0)]
    if not unbeaten:
        return ""
    lead = min(unbeaten, key=lambda lead: lead.value)
    relation = {"worse": "loses to", "tied": "only ties with"}.get(lead.verdict or "", "scores no higher than")
    return f"; {lead.name} {relation} the control {lead.other}, which needs no synthesizer ({lead.size})"


def _standing_of_best(records: Sequence[Record], leads: Sequence[Gap]) -> tuple[str, str]:
    """Return the verdict and the start of the sentence, from the best row's lead over each rival."""
    nearest = leads[0]
    margin = f"{nearest.size} over {nearest.other}"
    if nearest.verdict is None:
        return NO_VERDICT, f"{nearest.name} scores highest, {margin}, but {why_no_verdict(records)}"
    tied = [lead for lead in leads if lead.verdict != "better"]
    beaten = [lead for lead in leads if lead.verdict == "better"]
    if tied:
        sentence = f"{nearest.name} scores highest, {margin}, but ties with "
        if beaten:
            sentence += f"{_names(tied)}, and beats only {_names(beaten)}"
        else:
            sentence += "it" if len(tied) == 1 else f"all {len(tied)} other synthesizers"
        return "tied", sentence + _blind_spot(nearest)
    sentence = f"{nearest.name} beats {_names(beaten)}, with {margin}"
    if len(records[0].seeds) < SEEDS_FOR_A_WINNER:
        return "no winner yet", f"{sentence}, but a winner takes {SEEDS_FOR_A_WINNER} seeds"
    return f"{nearest.name} wins", sentence


def _best_synthesizer(records: Sequence[Record]) -> Finding | None:
    column = records[0].columns[0]
    rows = scored_rows(records, column)
    # In these tables, every trained row that is not named for a synthesizer has a note that says what it is.
    synthesizers = [row for row in rows.values() if is_ranked(row) and not row.about]
    if len(synthesizers) < 2:
        return None
    best, *rivals = sorted(synthesizers, key=lambda row: -merit(row, column))
    others = [*rivals, *(rows[name] for name in _PLAIN_CONTROLS if name in rows)]
    leads = gaps_between(records, column, [(best, other) for other in others])
    verdict, sentence = _standing_of_best(records, leads[: len(rivals)])
    sentence += _about_controls(leads[len(rivals) :])
    plotted = gaps_between(records, column, [(other, best) for other in others])
    return Finding(records, verdict, f"{sentence}.", f"Each row less {shown_name(best.name)}", plotted)


def _change(records: Sequence[Record], subject: str, gap: Gap, where: str) -> str:
    """Return the start of a sentence on what one change does to a score."""
    if gap.verdict is None:
        return f"{subject} changes the score by {gap.size} {where}, but {why_no_verdict(records)}"
    if gap.verdict == "tied":
        return f"{subject} makes no clear difference, at {gap.size} {where}{_blind_spot(gap)}"
    return f"{subject} {_CHANGES[gap.verdict]}, by {gap.size} {where}"


def _head(records: Sequence[Record]) -> Finding | None:
    gaps = head_gaps(records, records[0].columns[0])
    if not gaps:
        return None
    mean, *by_model = gaps
    where = f"on average over {len(by_model)} models" if len(by_model) > 1 else f"in {by_model[0].other}"
    plotted = [mean._replace(name="mean"), *(gap._replace(name=gap.other) for gap in by_model)]
    sentence = _change(records, "The head", mean, where)
    return Finding(records, _CHANGES[mean.verdict], f"{sentence}.", "With the head less without it", plotted)


def _tally(gaps: Sequence[Gap]) -> tuple[str, str]:
    """Return the verdict over several enhancers, and which of them help, hurt and tie."""
    clauses = {}
    for verdict, verb in (("better", "help"), ("worse", "hurt"), ("tied", "tie")):
        names = [gap.name for gap in gaps if gap.verdict == verdict]
        if names:
            clauses[verdict] = f"{listed(names)} {verb}{'s' if len(names) == 1 else ''}"
    if len(clauses) == 1:
        overall = _CHANGES[gaps[0].verdict]
    elif "better" in clauses:
        overall = "mixed" if "worse" in clauses else "some help"
    else:
        overall = "none helps"
    return overall, "; ".join(clauses.values())


def _enhancing_before_a_detector(records: Sequence[Record]) -> Finding | None:
    column = records[0].columns[0]
    rows = scored_rows(records, column)
    detector = next((row for row in rows.values() if row.position == 0), None)
    if detector is None:
        return None
    ending = THEN + detector.name
    enhanced = sorted((row for row in rows.values() if row.name.endswith(ending)), key=lambda row: -merit(row, column))
    if not enhanced:
        return None
    gaps = gaps_between(records, column, [(row, detector) for row in enhanced])
    gaps = [gap._replace(name=gap.name.removesuffix(ending)) for gap in gaps]
    best = gaps[0]
    if len(gaps) == 1 or best.verdict is None:
        subject = best.name if len(gaps) == 1 else f"The best of {len(gaps)} enhancers, {best.name},"
        verdict = _CHANGES[best.verdict]
        sentence = _change(records, subject, best, f"before {detector.name}")
    else:
        verdict, tally = _tally(gaps)
        sentence = f"Before {detector.name}, {tally}; the highest is {best.name}, at {best.size}"
        sentence += _blind_spot(best) if best.verdict == "tied" else ""
    return Finding(records, verdict, f"{sentence}.", f"With each enhancer less {detector.name} alone", gaps)


def _enhancing_before_a_segmenter(records: Sequence[Record]) -> Finding | None:
    column = records[0].columns[0]
    rows = scored_rows(records, column)
    if not {"enhance-first", "clean-trained"} <= rows.keys():
        return None
    changed = [rows[name] for name in ("enhance-first", "dark-trained") if name in rows]
    gaps = gaps_between(records, column, [(row, rows["clean-trained"]) for row in changed])
    sentence = _change(records, "SDSD-Net", gaps[0], "before a segmenter that never saw darkness")
    return Finding(records, _CHANGES[gaps[0].verdict], f"{sentence}.", "Each row less clean-trained", gaps)


def _enhancing_first(records: Sequence[Record]) -> Finding | None:
    if records[0].table == "darkness":
        return _enhancing_before_a_segmenter(records)
    return _enhancing_before_a_detector(records)


def row_before_adapting(rows: dict[str, Record]) -> Record | None:
    """Return the row of a detection table whose detector has seen no night image, real or darkened."""
    return next(
        (
            row
            for row in rows.values()
            if row.name in _BEFORE_ADAPTING or (row.table == "enhance-detect" and row.position == 0)
        ),
        None,
    )


def _adapting(records: Sequence[Record]) -> Finding | None:
    column = records[0].columns[0]
    rows = scored_rows(records, column)
    before = row_before_adapting(rows)
    if before is None or "adapted" not in rows:
        return None
    others = [before, *(rows[name] for name in (*_PLAIN_CONTROLS, "fine-tuned") if name in rows)]
    gaps = gaps_between(records, column, [(rows["adapted"], other) for other in others])
    sentence = _change(records, "Adapting", gaps[0], f"against {gaps[0].other}")
    # The bright labels help by themselves, so only this control shows what the darkening adds.
    if darkening := next((gap for gap in gaps if gap.other == "clean"), None):
        verdict = f"{darkening.verdict}, at " if darkening.verdict else ""
        sentence += f"; against the same training without darkening it is {verdict}{darkening.size}"
    else:
        sentence += "; that includes what the bright labels alone would give"
    plotted = [gap._replace(name=gap.other) for gap in gaps]
    return Finding(records, _CHANGES[gaps[0].verdict], f"{sentence}.", "adapted less each row", plotted)


QUESTIONS = (
    Question("detection", "Which synthesizer is best for training a detector?", ["nod"], _best_synthesizer),
    Question("segmentation", "Which synthesizer is best for training a segmenter?", ["table3"], _best_synthesizer),
    Question("enhancement", "Which synthesizer is best for training an enhancer?", ["table5"], _best_synthesizer),
    Question("head", "Does the ELVIS head help?", ["table2", "table1"], _head),
    Question("enhance-first", "Does enhancing first help?", ["enhance-detect", "darkness"], _enhancing_first),
    Question("adapt", "What does bench adapt gain?", ["nod", "enhance-detect"], _adapting),
)


def of_tables(comparisons: Sequence[Sequence[Record]], tables: Sequence[str]) -> list[Sequence[Record]]:
    """Return the comparisons of these tables, the most telling first, and among equals in the tables' order."""

    def order(records: Sequence[Record]) -> tuple[object, ...]:
        standing, *others = most_telling_first(records)
        return standing, tables.index(records[0].table), *others

    return sorted((records for records in comparisons if records[0].table in tables), key=order)


def answers(comparisons: Sequence[Sequence[Record]]) -> list[Answer]:
    """Return each question with what the comparisons say about it."""
    return [
        Answer(question, list(filter(None, map(question.finding, of_tables(comparisons, question.tables)))))
        for question in QUESTIONS
    ]


def findings_of(all_answers: Sequence[Answer], table: str) -> dict[str, list[Finding]]:
    """Return what one experiment finds, by the text of each question that it answers."""
    by_question = {
        answer.question.text: [finding for finding in answer.findings if finding.table == table]
        for answer in all_answers
    }
    return {question: findings for question, findings in by_question.items() if findings}
