"""`bench adapt`."""

from pathlib import Path

from bench.cli.options import DEFAULT_TRAINING, Json, Training, print_json
from darkbench_adapters.registry import DEFAULT_SYNTHESIZER


def adapt(
    model: str,
    output: Path,
    /,
    *,
    bright: Path,
    like: Path | None = None,
    test: Path | None = None,
    synth: str = DEFAULT_SYNTHESIZER,
    minutes: float | None = None,
    onnx: bool = False,
    seed: int = 0,
    json: Json = False,
    training: Training = DEFAULT_TRAINING,
) -> None:
    """Train a model for your night footage, with no night labels, and save it.

    Args:
        model: A detector such as detr or hf:OWNER/NAME, a VIS model or an enhancer of `bench list`.
        output: A new folder for the model.
        bright: A labelled set of bright images or videos. For an enhancer, any bright footage.
        like: Your night footage: a video, an image or a folder. No label in it is read.
        test: A labelled night set, on which the model is scored before and after.
        synth: The synthesizer that darkens the bright set, or clean for the same training with no darkening.
        minutes: Train for as many steps as fit into this time. By default the scale's recipe decides.
        onnx: Add a file for onnxruntime. For detectors of transformers.
        seed: The seed of the training.
    """
    from bench.adaptation.adapting import adapt_model
    from bench.reports.grids import print_grids
    from bench.stages.run import make_run

    run = make_run(seed=seed, **training.options())
    adapted = adapt_model(
        run, model, output, bright=bright, like=like, test=test, synth=synth, minutes=minutes, onnx=onnx
    )
    if json:
        print_json(adapted.as_json())
        return
    if adapted.changes:
        print_grids([adapted.grid()])
    print(f"{adapted.training_sentence()} Wrote {output}.")
    if not adapted.changes:
        print("It has not been tested. With a labelled night set, --test shows whether it got better.")
