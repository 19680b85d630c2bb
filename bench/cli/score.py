"""`bench score`: scoring a user's own files."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from bench.cli.options import DEFAULT_OUTPUT, Names, Output, print_json
from bench.scoring.metrics import BUILT_IN, feature_distances, flicker_scorers, frame_scorers, quality_scorers, spelling
from darkbench_adapters.errors import InputError

app = App(name="score", help="Score your own files, with 95% intervals.")

Against = Annotated[Path | None, Parameter(help="Another method's output: adds the paired difference from it.")]
Device = Annotated[str | None, Parameter(help="For the networks. By default a GPU, if there is one.")]
WhiteLevel = Annotated[
    int | None, Parameter(help="The value of white in 16-bit images, such as 1023 for 10 bits or 4095 for 12.")
]


def _metrics_option(built_in: Iterable[str], default: str = "all") -> Parameter:
    """Return a `--metrics` option whose help lists these metrics."""
    return Parameter(help=f"Some of {' '.join(map(spelling, built_in))}, or an extension's. By default {default}.")


FrameMetrics = Annotated[
    Names, _metrics_option([*frame_scorers(BUILT_IN), *flicker_scorers(BUILT_IN)], "all that apply, but lpips_alex")
]
QualityMetrics = Annotated[Names, _metrics_option(quality_scorers(BUILT_IN))]
RealismMetrics = Annotated[Names, _metrics_option(feature_distances(BUILT_IN))]


@Parameter(name="*")
@dataclass(frozen=True)
class ObjectOptions:
    """The options that `score vis` and `score det` share."""

    against: Against = None
    cap: Annotated[int, Parameter(help="The most predictions of one class in a video or image.")] = 100
    keep: Annotated[
        int | None, Parameter(help="First keep only this many of each video or image, over all classes.")
    ] = None
    slice_by: Annotated[
        Names, Parameter(name="--slice", help="True/false fields of the annotations to score apart.")
    ] = ()
    per_class: Annotated[bool, Parameter(help="Print each class too.")] = False
    errors: Annotated[bool, Parameter(help="Show what each kind of mistake costs.")] = False
    plot: Annotated[Path | None, Parameter(help="Draw the curves and the errors to a new .png, .svg or .pdf.")] = None


_DEFAULT_OPTIONS = ObjectOptions()


def _print_report(title: str, report: dict[str, Any], output: Output, per_class: bool = False) -> None:
    if output.is_json:
        print_json(report)
        return
    from bench.reports.grids import print_grids
    from bench.reports.scores import grids_for_csv, score_grids

    grids = score_grids(title, report, per_class=per_class)
    if output.format == "csv":
        grids += grids_for_csv(report)
    print_grids(grids, output.format)


def _score_objects(
    score: Callable[..., dict[str, Any]], gt: Path, results: Path, options: ObjectOptions, output: Output
) -> None:
    """Score a results file with `score_vis` or `score_det`, draw the plot if asked, and print the report."""
    from bench.runtime.files import refuse_overwrite

    if options.plot is not None:
        refuse_overwrite(options.plot)
        if options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{options.plot}: a plot can be written as .png, .svg or .pdf.")
    report = score(
        gt,
        results,
        against=options.against,
        cap=options.cap,
        keep=options.keep,
        slice_by=options.slice_by,
        errors=options.errors or options.plot is not None,
    )
    if options.plot is not None:
        from bench.reports.scores import plot_objects

        plot_objects(report, options.plot)
    _print_report(results.name, report, output, options.per_class)


@app.command
def vis(
    gt: Path, results: Path, /, *, options: ObjectOptions = _DEFAULT_OPTIONS, output: Output = DEFAULT_OUTPUT
) -> None:
    """YouTube-VIS AP and AR of mask tracks."""
    from bench.scoring.objects import score_vis

    _score_objects(score_vis, gt, results, options, output)


@app.command
def det(
    gt: Path,
    results: Path,
    /,
    *,
    masks: bool = False,
    protocol: Literal["coco", "voc", "voc07"] | None = None,
    split: Literal["train", "val", "test"] | None = None,
    names: Path | None = None,
    options: ObjectOptions = _DEFAULT_OPTIONS,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """COCO's AP and AR of boxes or masks, and VOC's mAP.

    Args:
        gt: A COCO file, or a data set's folder or YOLO YAML file.
        results: A COCO results file, or a folder of YOLO text files with confidences.
        masks: Score masks instead of boxes.
        protocol: voc and voc07 add Pascal VOC's mAP. By default the data set's own.
        split: The part of the data set. By default test, or else val.
        names: A YAML or text file with the YOLO model's classes, if they are not the ground truth's.
    """
    from bench.tasks.detection.scoring import score_det

    score = partial(score_det, masks=masks, protocol=protocol, split=split, names=names)
    _score_objects(score, gt, results, options, output)


def _outputs_title(outputs: Sequence[Path]) -> str:
    return outputs[0].name if len(outputs) == 1 else f"{len(outputs)} outputs"


@app.command
def enhance(
    reference: Path,
    enhanced: Path,
    /,
    *others: Path,
    metrics: FrameMetrics = (),
    match: Literal["histogram", "mean"] | None = None,
    against: Against = None,
    white_level: WhiteLevel = None,
    alexnet_weights: Path | None = None,
    device: Device = None,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """PSNR, SSIM, LPIPS and flicker of folders, videos or images. Several outputs are ranked.

    Args:
        others: Further outputs, to rank with the first.
        match: First fit each output to its reference. This flatters it, and is labelled.
        alexnet_weights: A local copy of torchvision's AlexNet, for lpips_alex.
    """
    from bench.scoring.enhancement import score_enhance

    report = score_enhance(
        reference,
        enhanced,
        *others,
        metrics=metrics or None,
        match=match,
        against=against,
        white_level=white_level,
        alexnet_weights=alexnet_weights,
        device=device,
    )
    _print_report(_outputs_title([enhanced, *others]), report, output)


@app.command
def quality(
    enhanced: Path,
    /,
    *others: Path,
    metrics: QualityMetrics = (),
    white_level: WhiteLevel = None,
    niqe_parameters: Path | None = None,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """NIQE of folders, videos or images that have no reference. Several outputs are ranked.

    Args:
        others: Further outputs for the same scenes, to rank with the first.
        niqe_parameters: A local copy of BasicSR's niqe_pris_params.npz.
    """
    from bench.scoring.quality import score_quality

    report = score_quality(
        enhanced, *others, metrics=metrics or None, white_level=white_level, niqe_parameters=niqe_parameters
    )
    _print_report(_outputs_title([enhanced, *others]), report, output)


@app.command
def realism(
    real: Path,
    synthetic: Path,
    /,
    *,
    metrics: RealismMetrics = (),
    samples: int = 2048,
    against: Against = None,
    fid_weights: Path | None = None,
    device: Device = None,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """How like real dark footage synthetic footage is.

    Args:
        samples: The most frames to take from each side.
        fid_weights: A local copy of pytorch-fid's Inception weights.
    """
    from bench.scoring.realism import score_realism

    report = score_realism(
        real,
        synthetic,
        metrics=metrics or None,
        samples=samples,
        against=against,
        fid_weights=fid_weights,
        device=device,
    )
    _print_report(synthetic.name, report, output)
