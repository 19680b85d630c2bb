"""`bench score`: scoring a user's own files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from bench.cli.options import DEFAULT_OUTPUT, Names, Output, print_json
from darkbench_adapters.errors import InputError

app = App(name="score", help="Score your own files, with 95% intervals.")

Against = Annotated[Path | None, Parameter(help="Another method's output: adds the paired difference from it.")]
Device = Annotated[str | None, Parameter(help="For the networks. By default a GPU, if there is one.")]


@Parameter(name="*")
@dataclass(frozen=True)
class Objects:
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


_DEFAULT_OBJECTS = Objects()


def _show(title: str, report: dict[str, Any], output: Output, per_class: bool = False) -> None:
    if output.is_json:
        print_json(report)
        return
    from bench.reports.grids import print_grids
    from bench.reports.scores import grids_for_csv, score_grids

    grids = score_grids(title, report, per_class=per_class)
    if output.format == "csv":
        grids += grids_for_csv(report)
    print_grids(grids, output.format)


def _objects(task: str, gt: Path, results: Path, options: Objects, output: Output) -> None:
    from bench.runtime.files import refuse_overwrite
    from bench.scoring.objects import score_det, score_vis

    if options.plot is not None:
        refuse_overwrite(options.plot)
        if options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"{options.plot}: a plot can be written as .png, .svg or .pdf.")
    score, errors = score_vis if task == "vis" else score_det, options.errors or options.plot is not None
    report = score(
        gt,
        results,
        against=options.against,
        cap=options.cap,
        keep=options.keep,
        slice_by=options.slice_by,
        errors=errors,
    )
    if options.plot is not None:
        from bench.reports.scores import plot_objects

        plot_objects(report, options.plot)
    _show(results.name, report, output, options.per_class)


@app.command
def vis(gt: Path, results: Path, /, *, options: Objects = _DEFAULT_OBJECTS, output: Output = DEFAULT_OUTPUT) -> None:
    """YouTube-VIS AP and AR of mask tracks."""
    _objects("vis", gt, results, options, output)


@app.command
def det(gt: Path, results: Path, /, *, options: Objects = _DEFAULT_OBJECTS, output: Output = DEFAULT_OUTPUT) -> None:
    """COCO AP and AR of boxes."""
    _objects("det", gt, results, options, output)


@app.command
def enhance(
    reference: Path,
    enhanced: Path,
    /,
    *,
    metrics: Names = ("psnr", "ssim", "lpips"),
    match: Literal["histogram", "mean"] | None = None,
    against: Against = None,
    white_level: int | None = None,
    device: Device = None,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """PSNR, SSIM and LPIPS of two folders, videos or images.

    Args:
        metrics: Some of psnr ssim lpips.
        match: First fit each output to its reference. This flatters it, and is labelled.
        white_level: The value of white in 16-bit images, such as 1023 for 10 bits or 4095 for 12.
    """
    from bench.scoring.enhancement import score_enhance

    report = score_enhance(
        reference, enhanced, metrics=metrics, match=match, against=against, white_level=white_level, device=device
    )
    _show(enhanced.name, report, output)


@app.command
def realism(
    real: Path,
    synthetic: Path,
    /,
    *,
    metrics: Names = (),
    samples: int = 2048,
    against: Against = None,
    fid_weights: Path | None = None,
    device: Device = None,
    output: Output = DEFAULT_OUTPUT,
) -> None:
    """How like real dark footage synthetic footage is.

    Args:
        metrics: Some of kld noise_kld fid kid fd_dinov2 kd_dinov2.
        samples: The most frames to take from each side.
        fid_weights: A local copy of pytorch-fid's Inception weights.
    """
    from bench.scoring.realism import METRICS, score_realism

    chosen = metrics or tuple(METRICS)
    _show(
        synthetic.name,
        score_realism(
            real, synthetic, metrics=chosen, samples=samples, against=against, fid_weights=fid_weights, device=device
        ),
        output,
    )
