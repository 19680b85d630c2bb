"""The declaration of every data set: how it is read, what it serves for, and where it comes from.

To add a set in a known layout, add one entry to BUILT_IN. A new layout also needs its reader in `readers/`.
`bench list` reads this module, so it names the readers without importing them.
"""

from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto
from types import MappingProxyType
from typing import Any, NamedTuple

from bench.runtime.extensions import with_extensions
from darkbench_adapters.lazy import Lazy
from darkbench_adapters.sizes import ModelSize

EMBEDDED = "scenes"  # the name by which a user asks for the generated data

# The roles of the built-in sets, each with what a reader's parts must be. An outside task names a role of its choice.
VIS = "vis"  # Videos: bright, with mask tracks
PSEUDO_VIDEOS = "pseudo-videos"  # Videos of one frame, which are added to VIS training
DARK_VIS = "dark-vis"  # a dark test set: its role reader returns the dark Videos and the bright Videos
ENHANCEMENT = "enhancement"  # lists of Pair
PROFILES = "profiles"  # lists of Pair or of Footage: profiles are measured on the dark training footage
UNPAIRED = "unpaired"  # lists of dark Footage, which darkened video is compared with
DETECTION = "detection"  # Photos: dark, with boxes
BRIGHT_BOXES = "bright-boxes"  # bright images with boxes: its role reader is like coco_boxes.read_labels


class Use(Enum):
    """When a run uses a data set."""

    IF_PRESENT = auto()
    REQUIRED = auto()  # whenever it is present, and a scale without stand-ins needs it
    ON_REQUEST = auto()  # only when --set names it, or another set as its bright side
    STAND_IN = auto()  # only in place of the missing set that names it as its stand-in
    WITH_STAND_INS = auto()  # whenever it is present, at the scales that have stand-ins


class Layout(NamedTuple):
    """How a data set's files are arranged, and the function that reads them.

    `read(folder)` returns `Splits(train, test)`, with None for a part that the set lacks. If the folder holds several
    benchmarks, it returns their Splits by name. A part is a `LabelledFootage`, or a list of `Pair` or of `Footage`.
    """

    name: str
    read: Callable[..., Any]
    is_paired: bool = False  # its parts are lists of Pair
    has_val_part: bool = False  # `read(folder, validation=True)` returns that part, or None, as the test part
    benchmarks: tuple[str, ...] = ()  # which `read(folder, benchmark=NAME)` reads singly; the first is the default
    role_readers: Mapping[str, Callable[..., Any]] = MappingProxyType({})  # for a role that `read` does not suit


class DataSet(NamedTuple):
    """A data set, which a run finds in the folder of its name."""

    name: str
    layout: Layout
    roles: Collection[str]
    holds: str = ""  # a few words for `bench list`
    source: str = "its authors"
    terms: str = "not stated"
    test_unit: str | None = None  # what a table counts its test part in, in the plural; by default, the task's word
    use: Use = Use.IF_PRESENT
    stand_in: str | None = None  # the set that serves if this one is missing; after that, the embedded data does
    about: str | None = None  # the note under its tables, where the usual one would mislead
    classes: tuple[str, ...] = ()  # known in advance, so that a run can be planned before the download
    classes_of: str | None = None  # the VIS set whose category ids its labels have, and with which alone it is used
    from_coco: Callable[[], Mapping[int, Any]] | None = None  # returns its category id for each COCO id that has one
    bright: str | None = None  # of a detection set: the set whose training images are its bright side, if not COCO
    detectors: Mapping[ModelSize, str] = {}  # of a detection set: that of every row, where not the scale's RetinaNet


def _reader(name: str) -> Callable[..., Any]:
    return Lazy(f"bench.data.readers.{name}")


YOUTUBE_VIS = Layout("youtube-vis", _reader("youtube_vis:read_set"))
DAVIS = Layout("davis", _reader("davis:read_set"))
COCO_BOXES = Layout(
    "coco",
    _reader("coco_boxes:read_set"),
    has_val_part=True,
    role_readers={BRIGHT_BOXES: _reader("coco_boxes:read_labels")},
)
PAIRS = Layout("pairs", _reader("pairs:read_folders"), is_paired=True)
FOOTAGE = Layout("footage", _reader("footage:read_set"))

_MSRS_SOURCE = "MSRS (Tang et al., 2022), with the boxes of https://github.com/Lele-3/MSRS-detection-label"

BUILT_IN = (
    DataSet(
        name="ytvis_2019",
        layout=YOUTUBE_VIS,
        roles={VIS},
        holds="VIS: training and Table 1",
        source="https://youtube-vos.org/dataset/vis/",
        terms="annotations CC BY 4.0; videos not verified",
        test_unit="videos",
        use=Use.REQUIRED,
        stand_in="davis",
        from_coco=_reader("coco_masks:as_youtube_vis_2019"),
    ),
    DataSet(
        name="ytvis_2021",
        layout=YOUTUBE_VIS,
        roles={VIS},
        holds="VIS, with --set vis_data=ytvis_2021",
        source="https://youtube-vos.org/dataset/vis/",
        terms="not verified",
        test_unit="videos",
        use=Use.ON_REQUEST,
    ),
    DataSet(
        name="ovis",
        layout=YOUTUBE_VIS,
        roles={VIS},
        holds="VIS, with --set vis_data=ovis",
        source="https://songbai.site/ovis/",
        terms="not verified",
        test_unit="videos",
        use=Use.ON_REQUEST,
    ),
    DataSet(
        name="davis",
        layout=DAVIS,
        roles={VIS},
        holds="VIS: the stand-in for YouTube-VIS",
        source="https://davischallenge.org",
        terms="CC BY-NC 4.0; some videos under their uploaders' terms",
        test_unit="videos",
        use=Use.STAND_IN,
        from_coco=_reader("coco_masks:as_one_class"),
    ),
    DataSet(
        name="coco",
        layout=Layout(
            "coco-2017", _reader("coco_masks:read_set"), role_readers={BRIGHT_BOXES: _reader("coco_boxes:read_labels")}
        ),
        roles={PSEUDO_VIDEOS, BRIGHT_BOXES},
        holds="pseudo-videos for VIS, and bright images for detection",
        source="https://cocodataset.org",
        terms="each image's Flickr licence",
        test_unit="images",
        use=Use.REQUIRED,
        classes_of="ytvis_2019",
    ),
    DataSet(
        name="lmot",
        layout=Layout("lmot", _reader("lmot:read_set"), role_readers={PROFILES: _reader("lmot:read_training_part")}),
        roles={PROFILES},
        holds="real dark video with boxes: profiles, and the source of lmot-s",
        source="https://github.com/xinzwang/LMOT",
        terms="CC BY-NC 4.0",
        test_unit="videos",
        use=Use.REQUIRED,
    ),
    DataSet(
        name="lmot-s",
        layout=Layout(
            "lmot-s",
            _reader("youtube_vis:read_test_only"),
            role_readers={DARK_VIS: _reader("youtube_vis:read_dark_and_bright")},
        ),
        roles={DARK_VIS},
        holds="real dark video with model-labelled masks: Tables 2, 3 and S2",
        source="`bench data lmot-s`",
        terms="made from LMOT, which is CC BY-NC 4.0",
        test_unit="videos",
        use=Use.REQUIRED,
        about="LMOT-S as rebuilt by `bench data lmot-s`: real dark video with model-labelled masks.",
        classes_of="ytvis_2019",
    ),
    DataSet(
        name="sdsd",
        layout=Layout("sdsd", _reader("pairs:read_sdsd"), is_paired=True),
        roles={ENHANCEMENT, PROFILES},
        holds="paired dark video: profiles, Tables 5 and S3",
        source="https://github.com/dvlab-research/SDSD",
        test_unit="pairs",
        use=Use.REQUIRED,
        stand_in="lol",
    ),
    DataSet(
        name="did",
        layout=Layout("did", _reader("pairs:read_did"), is_paired=True),
        roles={ENHANCEMENT, PROFILES},
        holds="paired dark video: profiles, Tables 5 and S3",
        source="https://github.com/ciki000/DID",
        test_unit="pairs",
        use=Use.REQUIRED,
    ),
    DataSet(
        name="bvi-rlv",
        layout=Layout("bvi-rlv", _reader("pairs:read_bvi_rlv"), is_paired=True),
        roles={PROFILES},
        holds="paired dark video: profiles",
        source="https://doi.org/10.21227/mzny-8c77",
        terms="not verified",
        test_unit="pairs",
        use=Use.REQUIRED,
    ),
    DataSet(
        name="lol",
        layout=Layout("lol", _reader("pairs:read_lol"), is_paired=True),
        roles={ENHANCEMENT, PROFILES},
        holds="paired dark stills: the stand-in for SDSD",
        source="https://daooshee.github.io/BMVC2018website/",
        test_unit="pairs",
        use=Use.STAND_IN,
        about="Stand-in for SDSD: LOL's real pairs, each a clip of one repeated frame.",
    ),
    DataSet(
        name="lol-wide",
        layout=PAIRS,
        # Not PROFILES: its pairs are among LOL's training pairs, which are pooled already where LOL is whole.
        roles={ENHANCEMENT},
        holds="paired dark stills, one pair a scene: Tables 5 and S3, beside lol",
        source="the training pairs of LOL (Wei et al., 2018), https://daooshee.github.io/BMVC2018website/",
        test_unit="pairs",
        use=Use.WITH_STAND_INS,
        about=(
            "Real pairs from LOL's training set (Wei et al., 2018), one a scene, each a clip of one repeated frame. "
            "This is not LOL's official split."
        ),
    ),
    DataSet(
        name="real-lol-blur",
        layout=Layout("real-lol-blur", _reader("real_lol_blur:read_set")),
        roles={UNPAIRED},
        holds="real blurred night frames: Table 4",
        source="https://github.com/sczhou/LEDNet",
        terms="the project's S-Lab License 1.0, which is non-commercial",
        test_unit="scenes",
        use=Use.REQUIRED,
    ),
    DataSet(
        name="nod",
        layout=Layout(
            "nod", _reader("nod:read_set"), has_val_part=True, benchmarks=("nod-sony", "nod-nikon", "nod-combined")
        ),
        roles={DETECTION},
        holds="real night photographs with boxes: nod",
        source="https://github.com/igor-morawski/NOD",
        terms="repository MIT; images CC BY-NC-SA 2.0",
        test_unit="images",
        use=Use.REQUIRED,
        stand_in="msrs-night",
        classes=("person", "bicycle", "car"),
    ),
    DataSet(
        name="msrs-night",
        layout=COCO_BOXES,
        roles={DETECTION},
        holds="real night streets with boxes: the stand-in for NOD",
        source=_MSRS_SOURCE,
        test_unit="images",
        use=Use.STAND_IN,
        about=(
            "Stand-in for NOD: real night streets of MSRS (Tang et al., 2022; Ha et al., 2017), not in its official "
            "split. The boxes are Lele-3/MSRS-detection-label's for the images with the thermal image fused in, so "
            "some objects cannot be seen in colour. Extreme is a derived rule, not a person's judgement: none of "
            "that source's boxes for the colour image alone overlaps the object by 0.3."
        ),
        classes=("person", "bicycle", "car"),
        bright="msrs-day",
        detectors={ModelSize.NARROW: "detr"},  # NOD starts from COCO, and no narrow RetinaNet has learnt from it
    ),
    DataSet(
        name="msrs-day",
        layout=COCO_BOXES,
        roles={BRIGHT_BOXES},
        holds="streets by day with boxes: the bright side of msrs-night",
        source=_MSRS_SOURCE,
        test_unit="images",
        use=Use.ON_REQUEST,
    ),
    DataSet(
        name="dark",
        layout=FOOTAGE,
        roles={PROFILES, UNPAIRED},
        holds="any unlabelled dark footage: profiles, and Table 4",
        source="your own images and videos",
        terms="your own",
        test_unit="scenes",
        use=Use.WITH_STAND_INS,
    ),
)

# The layout, roles and test unit that each `format` of a [sets.NAME] in bench.toml stands for.
_FORMATS = {
    "youtube-vis": (YOUTUBE_VIS, {VIS}, "videos"),
    "davis": (DAVIS, {VIS}, "videos"),
    "coco": (COCO_BOXES, {DETECTION}, "images"),
    "pairs": (PAIRS, {ENHANCEMENT, PROFILES}, "pairs"),
    "footage": (FOOTAGE, {PROFILES, UNPAIRED}, "scenes"),
}
USER_SOURCE = "bench.toml"


def all_data_sets() -> dict[str, DataSet]:
    """Return the built-in data sets and then the extensions', by name."""
    return with_extensions(DataSet, BUILT_IN)


def declared_for(role: str) -> list[DataSet]:
    """Return the built-in and the extensions' data sets that have a role, whether or not they are downloaded."""
    return [data_set for data_set in all_data_sets().values() if role in data_set.roles]


def required_for(role: str) -> list[DataSet]:
    """Return the data sets of a role that a scale without stand-ins needs."""
    return [data_set for data_set in declared_for(role) if data_set.use is Use.REQUIRED]


def with_stand_ins(data_set: DataSet) -> list[DataSet]:
    """Return a data set, then its stand-in, then that one's stand-in, and so on."""
    if data_set.stand_in is None:
        return [data_set]
    return [data_set, *with_stand_ins(all_data_sets()[data_set.stand_in])]


def user_set(name: str, set_format: str, bright: str | None = None) -> DataSet:
    """Return the declaration of a [sets.NAME] of bench.toml."""
    layout, roles, test_unit = _FORMATS[set_format]
    return DataSet(name, layout, roles, source=USER_SOURCE, terms="your own", test_unit=test_unit, bright=bright)


def missing(name: str) -> str:
    """Return the message that says where to get a data set that is needed."""
    source = all_data_sets()[name].source
    return f"The data set {name!r} is needed. Get it from {source}, and put it in the --data folder."
