"""The claims of the ELVIS and NOD papers, each beside what the records find."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from bench.records.record import Record
from bench.reports.evidence import Darkness, basis, darkness_of, standing
from bench.reports.gaps import Gap, gaps_between, head_gaps, scored_rows, why_no_verdict
from bench.reports.questions import NOT_RUN, of_tables, row_before_adapting
from bench.scoring.contrasts import paired_contrasts
from bench.scoring.ranking import difference_of

CONFIRMED = "confirmed"
CONTRADICTED = "contradicted"
UNRESOLVED = "unresolved"


class Claim(NamedTuple):
    """A paper's claim that one thing scores better than some others."""

    source: str
    text: str
    table: str
    gaps: Callable[[Sequence[Record]], list[Gap]]  # those that the comparison has the rows for
    gap_count: int = 1  # that must all be in its favour
    is_about_real_darkness: bool = True


class Judgement(NamedTuple):
    """A claim, with what the most telling comparisons make of it."""

    claim: Claim
    outcome: str
    evidence: list[str]  # a sentence for each of those comparisons


def _beats(name: str, rivals: Sequence[str], column: str, records: Sequence[Record]) -> list[Gap]:
    rows = scored_rows(records, column)
    pairs = [(rows[name], rows[rival]) for rival in rivals if {name, rival} <= rows.keys()]
    return gaps_between(records, column, pairs)


def _ranking_claim(source: str, text: str, table: str, name: str, rivals: Sequence[str], column: str = "AP") -> Claim:
    return Claim(source, text, table, partial(_beats, name, rivals, column), len(rivals))


def _head_helps(records: Sequence[Record]) -> list[Gap]:
    return head_gaps(records, "AP")[:1]


def _night_training_helps(records: Sequence[Record]) -> list[Gap]:
    before = row_before_adapting(scored_rows(records, "AP"))
    return _beats("fine-tuned", [before.name], "AP", records) if before else []


def _extreme_objects_stay_harder(records: Sequence[Record]) -> list[Gap]:
    row = scored_rows(records, "AP_gap").get("fine-tuned")
    if row is None:
        return []
    gap = Gap("non-extreme objects", "extreme ones", "AP", row.metrics["AP_gap"] or 0.0)
    if standing(records).is_smoke or standing(records).lacks_seeds:
        return [gap]
    by_light = [[score.estimate() for score in row.by_seed[column]] for column in ("AP_non_extreme", "AP_extreme")]
    return [gap.judged(difference_of(paired_contrasts(by_light)[0, 1], "AP", 1), None)]


CLAIMS = (
    Claim(
        "ELVIS, Table 1",
        "The ELVIS head raises AP on darkened video (reported: by 0.8 to 3.7 AP).",
        "table1",
        _head_helps,
        is_about_real_darkness=False,
    ),
    Claim(
        "ELVIS, Table 2",
        "The ELVIS head raises AP on real dark video (reported, as preliminary: by 0.0 to 0.8 AP).",
        "table2",
        _head_helps,
    ),
    _ranking_claim(
        "ELVIS, Table 3",
        "ELVIS's synthesizer trains a better segmenter for real dark video than those of Lv, Cui and Lin "
        "(reported: 5.9 AP against 4.2, 5.4 and 2.5).",
        "table3",
        "ours",
        ["lv", "cui", "lin"],
    ),
    _ranking_claim(
        "ELVIS, Table 3",
        "Profiles from VDP-Net train a better segmenter than random ones (reported: 5.9 AP against 4.2).",
        "table3",
        "ours",
        ["ours-random"],
    ),
    _ranking_claim(
        "ELVIS, Table 4",
        "The cosine loss and temporal fusion together bring darkened frames closer to real ones "
        "(reported, in the paper's own KLD: 0.469 against 0.573).",
        "table4",
        "vdpnet",
        ["vdpnet-plain"],
        "KLD",
    ),
    _ranking_claim(
        "ELVIS, Table 5",
        "ELVIS's synthesizer trains the enhancer with the best LPIPS "
        "(reported: 0.198 against 0.285 or more on SDSD, and 0.164 against 0.256 or more on DID).",
        "table5",
        "ours",
        ["lv", "cui", "lin"],
        "LPIPS",
    ),
    _ranking_claim(
        "ELVIS, Table 5",
        "That enhancer also has a higher PSNR than Lv's and Cui's "
        "(reported: by 1.2 dB or more on SDSD, where Lin's is higher still, and by 2.0 dB or more on DID).",
        "table5",
        "ours",
        ["lv", "cui"],
        "PSNR",
    ),
    Claim("NOD", "Fine-tuning on night images improves an off-the-shelf detector.", "nod", _night_training_helps),
    Claim(
        "NOD",
        "Objects in extreme darkness stay harder than others after that fine-tuning.",
        "nod",
        _extreme_objects_stay_harder,
    ),
    _ranking_claim(
        "NOD",
        "The enhancement module with both augmentations improves on plain fine-tuning, slightly but consistently.",
        "nod",
        "everything",
        ["fine-tuned"],
    ),
    _ranking_claim(
        "NOD",
        "The enhancement module works better pre-trained than trained from scratch.",
        "nod",
        "unet-pretrained",
        ["unet-scratch"],
    ),
)


def _outcome(claim: Claim, gaps: Sequence[Gap]) -> str:
    verdicts = [gap.verdict for gap in gaps]
    if "worse" in verdicts:
        return CONTRADICTED
    return CONFIRMED if verdicts == ["better"] * claim.gap_count else UNRESOLVED


def _evidence(claim: Claim, records: Sequence[Record], gaps: Sequence[Gap]) -> str:
    clauses = [f"{gap.size} against {gap.other}" + (f" ({gap.verdict})" if gap.verdict else "") for gap in gaps]
    sentence = f"In {basis(records)}: {gaps[0].name}, {'; '.join(clauses)}"
    if len(gaps) < claim.gap_count:
        sentence += "; its other rivals were not run"
    if gaps[0].verdict is None:
        sentence += f"; {why_no_verdict(records)}"
    return f"{sentence}."


def _judgement(claim: Claim, comparisons: Sequence[Sequence[Record]]) -> Judgement:
    tested = [(records, gaps) for records in of_tables(comparisons, [claim.table]) if (gaps := claim.gaps(records))]
    if not tested:
        return Judgement(claim, UNRESOLVED, [f"{claim.table}, with these rows, is {NOT_RUN}."])
    most_telling = tested[0][0]
    equals = [(records, gaps) for records, gaps in tested if standing(records) == standing(most_telling)]
    decided = {_outcome(claim, gaps) for _, gaps in equals} - {UNRESOLVED}
    outcome = decided.pop() if len(decided) == 1 else UNRESOLVED
    is_simulated = darkness_of(most_telling[0]) is not Darkness.REAL
    if outcome != UNRESOLVED and is_simulated and claim.is_about_real_darkness:
        outcome += " in simulation"
    return Judgement(claim, outcome, [_evidence(claim, records, gaps) for records, gaps in equals])


def judgements(comparisons: Sequence[Sequence[Record]]) -> list[Judgement]:
    """Return each claim with what the comparisons make of it."""
    return [_judgement(claim, comparisons) for claim in CLAIMS]
