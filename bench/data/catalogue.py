"""The data sets that a data folder may hold, and where each comes from."""

from pathlib import Path
from typing import NamedTuple

from darkbench_adapters.errors import InputError


class DataSet(NamedTuple):
    holds: str
    source: str


DATA_SETS = {
    "ytvis_2019": DataSet("VIS: training and Table 1", "https://youtube-vos.org/dataset/vis/"),
    "ytvis_2021": DataSet("VIS, with --set vis_data=ytvis_2021", "https://youtube-vos.org/dataset/vis/"),
    "ovis": DataSet("VIS, with --set vis_data=ovis", "https://songbai.site/ovis/"),
    "davis": DataSet("VIS: the stand-in for YouTube-VIS", "https://davischallenge.org"),
    "coco": DataSet("pseudo-videos for VIS, and bright images for detection", "https://cocodataset.org"),
    "lmot": DataSet(
        "real dark video with boxes: profiles, and the source of lmot-s", "https://github.com/xinzwang/LMOT"
    ),
    "lmot-s": DataSet("real dark video with model-labelled masks: Tables 2, 3 and S2", "`bench data lmot-s`"),
    "sdsd": DataSet("paired dark video: profiles, Tables 5 and S3", "https://github.com/dvlab-research/SDSD"),
    "did": DataSet("paired dark video: profiles, Tables 5 and S3", "https://github.com/ciki000/DID"),
    "bvi-rlv": DataSet("paired dark video: profiles", "https://doi.org/10.21227/mzny-8c77"),
    "lol": DataSet("paired dark stills: the stand-in for SDSD", "https://daooshee.github.io/BMVC2018website/"),
    "real-lol-blur": DataSet("real blurred night frames: Table 4", "https://github.com/sczhou/LEDNet"),
    "nod": DataSet("real night photographs with boxes: nod", "https://github.com/igor-morawski/NOD"),
    "dark": DataSet("any unlabelled dark footage: profiles, and Table 4", "your own images and videos"),
}


def folders_in(root: Path) -> dict[str, Path]:
    """By lower-case name, which for a known set is its own spelling."""
    from bench.runtime.files import subfolders

    if not root.is_dir():
        raise InputError(f"{root}: no such data folder.")
    spellings = {name.replace("-", "_"): name for name in DATA_SETS}
    return {spellings.get(own.name.lower().replace("-", "_"), own.name.lower()): own for own in subfolders(root)}


def missing(name: str) -> str:
    return f"The data set {name!r} is needed. Get it from {DATA_SETS[name].source}, and put it in the --data folder."
