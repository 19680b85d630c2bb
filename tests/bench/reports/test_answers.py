from pathlib import Path

import pytest

from bench.records.record import write_record
from bench.reports import claims, questions
from bench.reports.tables import as_json
from tests.support.records import record


def table(name, gains, metric="AP", seeds=3, kinds=None, **more):
    """Return a comparison whose rows lie at these gains, with a little chance between seeds."""
    more = {"data": "msrs-night", "comparison": f"{len(name + str(more)):08x}"} | more
    return [
        record(
            row,
            [gain + 0.02 * ((seed + place) % 3) for seed in range(seeds)],
            (kinds or {}).get(row, "retrained"),
            metric,
            table=name,
            position=place,
            **more,
        )
        for place, (row, gain) in enumerate(gains.items())
    ]


def findings(question, *comparisons):
    return next(answer.findings for answer in questions.answers(comparisons) if answer.question.name == question)


def outcome(words, *comparisons):
    (judgement,) = [judgement for judgement in claims.judgements(comparisons) if words in judgement.claim.text]
    return judgement.outcome


def test_a_changed_record_changes_the_sentence_on_both_first_pages(cli):
    for gain, expected in (
        (3, "ours (ELVIS) beats lin and lv, with +2.0"),
        (1, "but ties with"),
        (0.5, "lin beats ours (ELVIS) and lv, with +0.5"),
    ):
        for row in table("table3", {"lv": -2, "lin": 1, "ours": gain}):
            write_record(Path("results"), row)
        cli("leaderboard", "--check", status=1)
        cli("leaderboard")
        for page in ("README.md", "report.html", "table3.md", "table3.html"):
            assert expected in Path("leaderboards", page).read_text()
    assert "bench run nod --seeds 3" in Path("leaderboards/README.md").read_text()


def test_an_answer_has_the_size_and_the_interval_of_its_table():
    rows = table("table5", {"lv": 0, "lin": 1.5, "ours": 1}, "PSNR")
    (finding,) = findings("enhancement", rows)
    lead = next(entry for entry in as_json(rows)["differences"] if (entry["a"], entry["b"]) == ("lin", "ours"))
    assert f"{lead['value']:+.2f} dB PSNR [{lead['low']:+.2f}, {lead['high']:+.2f}] over ours" in finding.sentence
    assert finding.verdict == "lin wins" and [gap.verdict for gap in finding.plotted] == ["worse", "worse"]


@pytest.mark.parametrize(
    ("options", "verdict", "words"),
    [
        ({"seeds": 1}, "no verdict", "one seed allows no verdict"),
        ({"seeds": 2}, "no winner yet", "a winner takes 3 seeds"),
        ({"scale": "smoke"}, "no verdict", "smoke scale"),
    ],
)
def test_too_little_evidence_names_no_winner(options, verdict, words):
    (finding,) = findings("segmentation", table("table3", {"lv": 0, "lin": 9}, **options))
    assert finding.verdict == verdict and words in finding.sentence


def test_a_control_that_beats_every_synthesizer_is_named_and_other_rows_are_no_synthesizers():
    rows = table("nod", {"lv": 0, "lin": 2, "fine-tuned": 9, "brightened": 4}, kinds={"brightened": "control"})
    rows[2].about = "the start, fine-tuned on the dark training images"
    (finding,) = findings("detection", rows)
    assert finding.verdict == "lin wins" and "lin loses to the control brightened" in finding.sentence
    assert "fine-tuned" not in finding.sentence


def test_real_data_comes_before_simulated_and_smoke_comes_last():
    gains = {"lv": 0, "lin": 1}
    found = findings(
        "segmentation",
        table("table3", gains, data="lmot-s", scale="smoke"),
        table("table3", gains, data="scenes-simulated", scale="paper"),
        table("table3", gains, data="davis-simulated"),
        table("table3", gains, data="lmot-s", seeds=1),
    )
    order = [(finding.records[0].data, finding.records[0].scale) for finding in found]
    assert order == [
        ("lmot-s", "small"),
        ("davis-simulated", "small"),
        ("scenes-simulated", "paper"),
        ("lmot-s", "smoke"),
    ]


@pytest.mark.parametrize(
    ("gain", "verdict", "claim"), [(2, "helps", "confirmed"), (0, "tied", "unresolved"), (-2, "hurts", "contradicted")]
)
def test_the_head(gain, verdict, claim):
    rows = table("table2", {"a": 0, "a+elvis": gain, "bb": 5, "bb+elvis": 5 + gain}, data="lmot-s")
    (finding,) = findings("head", rows)
    assert finding.verdict == verdict and f"{gain:+.1f} AP" in finding.sentence
    assert outcome("AP on real dark video", rows) == claim


@pytest.mark.parametrize(
    ("gains", "verdict", "words"),
    [
        ((2, -2), "mixed", "sci helps; ruas hurts"),
        ((-2, -3), "hurts", "sci and ruas hurt"),
        ((2, 0), "some help", "sci helps; ruas ties"),
        ((0, -2), "none helps", "ruas hurts; sci ties"),
    ],
)
def test_ready_enhancers_have_verdicts_even_beside_a_row_with_one_seed(gains, verdict, words):
    ready = {"detr": 0, "sci-then-detr": gains[0], "ruas-then-detr": gains[1]}
    rows = table("enhance-detect", ready | {"adapted": 5}, seeds=1, kinds=dict.fromkeys(ready, "ready"))
    (finding,) = findings("enhance-first", rows)
    assert finding.verdict == verdict and words in finding.sentence
    (adapting,) = findings("adapt", rows)
    assert adapting.verdict == "no verdict" and "+5.0 AP against detr" in adapting.sentence


def test_adapting_is_set_beside_the_same_training_without_darkening():
    kinds = {"off-the-shelf": "ready", "clean": "control"}
    (finding,) = findings("adapt", table("nod", {"off-the-shelf": 0, "adapted": 4, "clean": 6}, kinds=kinds))
    assert finding.verdict == "helps" and "without darkening it is worse, at -2.0 AP" in finding.sentence


def test_a_claim_needs_all_its_rivals_and_falls_to_any():
    words = "than those of Lv, Cui and Lin"
    rivals = {"lv": 0, "cui": 1, "lin": 2}
    assert outcome(words) == "unresolved"
    assert outcome(words, table("table3", rivals | {"ours": 4})) == "confirmed"
    assert outcome(words, table("table3", rivals | {"ours": 4}, data="davis-simulated")) == "confirmed in simulation"
    assert outcome(words, table("table3", rivals | {"ours": 4}, seeds=1)) == "unresolved"
    assert outcome(words, table("table3", {"lv": 0, "ours": 4})) == "unresolved"
    assert outcome(words, table("table3", rivals | {"ours": 2})) == "unresolved"
    assert outcome(words, table("table3", rivals | {"ours": 1.5})) == "contradicted"


def test_a_claim_follows_its_metrics_direction_and_equal_data_sets_must_not_disagree():
    rivals = {"lv": 2, "cui": 3, "lin": 4}
    lowest = table("table5", rivals | {"ours": 0}, "LPIPS", data="sdsd")
    highest = table("table5", rivals | {"ours": 6}, "LPIPS", data="did")
    assert [outcome("LPIPS", *tables) for tables in ([lowest], [highest], [lowest, highest])] == [
        "confirmed",
        "contradicted",
        "unresolved",
    ]


def test_extreme_objects_are_compared_within_one_row():
    (row,) = table("nod", {"fine-tuned": 8}, "AP_non_extreme")
    (extreme,) = table("nod", {"fine-tuned, extreme": 0}, "AP_extreme")
    row.by_seed |= extreme.by_seed
    row.metrics["AP_gap"] = 8.0
    assert outcome("stay harder", [row]) == "confirmed"
