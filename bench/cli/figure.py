"""`bench figure`."""

from pathlib import Path

from bench.cli.options import DEFAULT_TRAINING, Json, Names, Training, print_json


def figure(
    experiment: str,
    output: Path | None = None,
    *,
    rows: Names = (),
    on: str | None = None,
    min_score: float = 0.3,
    seed: int = 0,
    validation: bool = False,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Draw inputs, methods and truth side by side, with zoomed crops, on the median, best and worst test scene.

    It uses the predictions of `bench run` with the same options, and trains any row that has none yet.

    Args:
        experiment: Such as table3, table5 or nod.
        output: A new .png, .pdf or .jpg file. By default EXPERIMENT.png.
        rows: The rows to show, in this order. By default the table's first six.
        on: The test set, where the experiment has several. By default its first.
        min_score: Boxes and masks that score less are not drawn.
        seed: The seed whose models are shown.
        validation: Show the hold-out of the training data.
    """
    from bench.experiments.figures.qualitative import draw
    from bench.experiments.request import Request
    from bench.reports.names import published_method

    request = Request([experiment], (), 1, training.options() | {"seed": seed, "validation": validation, "rows": rows})
    done = draw(request, output or Path(f"{experiment}.png"), on, min_score, lambda row: published_method(row).title)
    if json:
        print_json(done)
    else:
        print(f"Wrote {done['output']}: {done['rule']}")
