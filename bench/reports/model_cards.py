"""A saved model's folder, with its README."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from bench.reports.grids import Grid, markdown_text, to_markdown
from bench.runtime.files import atomic_write, refuse_overwrite
from bench.stages.cache import MANIFEST
from darkbench_adapters import saved


def _model_card(folder: Path, title: str, about: Sequence[str], scores: Grid | None) -> str:
    described, _ = saved.read_settings(folder)
    resizing = "as they are"
    if described.short_side:
        resizing = f"with a short side of {described.short_side} pixels, or less if the long side would pass 1333"
    paragraphs = [*about, f"It takes RGB frames {resizing}."]
    if described.classes:
        paragraphs.append(f"Its classes, in the order of its labels, are: {', '.join(described.classes)}.")
    blocks = [f"# {markdown_text(title)}", *map(markdown_text, paragraphs)]
    blocks.append("Run it with `bench predict FOLDER INPUT OUTPUT`.")
    if described.adapter == saved.TRANSFORMERS:
        blocks[-1] += " `AutoModelForObjectDetection` and `AutoImageProcessor` of transformers load it too."
    blocks.append(to_markdown(scores, level=2).strip() if scores else "It has not been tested.")
    return "\n\n".join(blocks) + "\n"


def write_model(
    cached: Path, target: Path, title: str, about: Sequence[str], scores: Grid | None, extras: Sequence[Path] = ()
) -> None:
    """Copy a saved model from the cache to a new folder, with any further files and a model card."""
    refuse_overwrite(target)  # it may have appeared during the training
    with atomic_write(target) as draft:
        # Contents only: safetensors makes its file private, and a server often runs as another user.
        shutil.copytree(cached, draft, ignore=shutil.ignore_patterns(MANIFEST), copy_function=shutil.copyfile)
        for file in extras:
            shutil.copyfile(file, draft / file.name)
        (draft / "README.md").write_text(_model_card(cached, title, about, scores), encoding="utf-8")
