"""The declaration of every data set: how it is read, what it serves for, and where it comes from.

To add a set in a known layout, add one entry to BUILT_IN. A new layout also needs its reader in `readers/`.
`bench list` reads this module, so it names the readers without importing them.
"""

import re
from collections.abc import Callable, Collection, Mapping
from enum import Enum, auto
from functools import partial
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
    open: Callable[..., Any] | None = None  # of boxes: returns a `box_parts.Benchmark` by name, and reads no part yet
    has_bright_side: bool = False  # those benchmarks have bright images of their own
    notes: Mapping[str, str] = MappingProxyType({})  # for the table of each benchmark, on how it is split


class Archive(NamedTuple):
    """A zip file that a set's owners offer at a direct address."""

    address: str
    checksum: str | None = None  # as the owners publish it, such as "md5:..." or "sha256:..."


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
    has_coco_classes: bool = True  # of a detection set: else a detector that learnt from COCO alone gets no row
    files: str = ""  # what to put in its folder
    archives: tuple[Archive, ...] = ()  # which `bench data get` downloads


def _reader(name: str) -> Callable[..., Any]:
    return Lazy(f"bench.data.readers.{name}")


def _box_layout(name: str, *other_benchmarks: str, **fields: Any) -> Layout:
    """Return the layout whose reader is the `open_set` of the module of that name."""
    open_set = _reader(f"{name}:open_set")
    return Layout(
        name,
        partial(_reader("box_parts:read_set"), open_set),
        has_val_part=True,
        benchmarks=(name, *other_benchmarks),
        role_readers={BRIGHT_BOXES: partial(_reader("box_parts:read_bright_labels"), open_set)}
        | fields.pop("role_readers", {}),
        open=open_set,
        **fields,
    )


YOUTUBE_VIS = Layout("youtube-vis", _reader("youtube_vis:read_set"))
DAVIS = Layout("davis", _reader("davis:read_set"))
COCO_BOXES = Layout(
    "coco",
    _reader("coco_boxes:read_set"),
    has_val_part=True,
    role_readers={BRIGHT_BOXES: _reader("coco_boxes:read_labels")},
    open=_reader("coco_boxes:open_set"),
)
YOLO = _box_layout("yolo")
VOC = _box_layout("voc")
EXDARK = _box_layout(
    "exdark",
    "exdark-maet",
    notes={
        "exdark": "Its lists give ExDark's official split, whose scores cannot be compared with those on MAET's.",
        "exdark-maet": "Its lists give MAET's split, whose scores cannot be compared with those on the official one.",
    },
)
LIS = _box_layout("lis", "lis-raw", "lis-whole", has_bright_side=True)
DARKFACE = _box_layout(
    "darkface",
    "darkface-whole",
    notes={"darkface": "Unless its folders name a split, the last sixth of the labelled images is the test part."},
)
BDD100K = _box_layout("bdd100k", has_bright_side=True, notes={"bdd100k": "The test part is the night frames of val."})
MSRS = _box_layout(
    "msrs",
    role_readers={UNPAIRED: _reader("msrs:read_night_frames")},
    notes={"msrs": "They are those of MSRS's detection folder, by day and by night."},
)
LOL = Layout("lol", _reader("pairs:read_lol"), is_paired=True)
LOL_V2 = Layout("lol-v2", _reader("still_pairs:read_lol_v2"), is_paired=True)
LSRW = Layout("lsrw", _reader("still_pairs:read_lsrw"), is_paired=True)
PAIRS = Layout("pairs", _reader("pairs:read_folders"), is_paired=True)
FOOTAGE = Layout("footage", _reader("footage:read_set"))

_FROM_COCO = {ModelSize.NARROW: "detr"}  # the field starts from COCO, and no narrow RetinaNet has learnt from it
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
        files="train.json and valid.json, with the train and valid folders",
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
        archives=(Archive("https://data.vision.ee.ethz.ch/csergi/share/davis/DAVIS-2017-trainval-480p.zip"),),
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
        archives=(
            Archive("http://images.cocodataset.org/annotations/annotations_trainval2017.zip"),
            Archive("http://images.cocodataset.org/zips/val2017.zip"),
            Archive("http://images.cocodataset.org/zips/train2017.zip"),
        ),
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
        files="indoor_np and outdoor_np, or their _png forms",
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
        layout=LOL,
        roles={ENHANCEMENT, PROFILES},
        holds="paired dark stills: the stand-in for SDSD",
        source="https://daooshee.github.io/BMVC2018website/",
        test_unit="pairs",
        use=Use.STAND_IN,
        about="Stand-in for SDSD: LOL's real pairs, each a clip of one repeated frame.",
        files="our485 and eval15",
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
        name="lol-v2",
        layout=LOL_V2,
        roles={ENHANCEMENT},  # not PROFILES: it shares pictures with LOL, which is pooled
        holds="paired dark stills, real and synthetic: Tables 5 and S3",
        source="the links in https://github.com/caiyuanhao1998/Retinexformer",
        terms="not verified",
        test_unit="pairs",
        about=(
            "Pairs in LOL-v2's own split, each a clip of one repeated frame. LOL's training set holds real test "
            "images of LOL-v2, so a model that learnt from LOL has seen them."
        ),
        files="Real_captured, Synthetic, or both",
    ),
    DataSet(
        name="lsrw",
        layout=LSRW,
        roles={ENHANCEMENT},
        holds="paired dark stills from two cameras: Tables 5 and S3",
        source="https://github.com/JianghaiSCU/R2RNet",
        terms="not verified",
        test_unit="pairs",
        files='the folders "Training data" and "Eval"',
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
        files="the repository's annotations folder, and the images, which its request form leads to",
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
        detectors=_FROM_COCO,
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
        name="msrs",
        layout=MSRS,
        roles={DETECTION, UNPAIRED},
        holds="MSRS as its owners give it: 80 images with boxes for nod, and night frames for Table 4",
        source="https://github.com/Linfeng-Tang/MSRS",
        test_unit="images",
        detectors=_FROM_COCO,
        files="a clone of the repository, with train, test and detection",
    ),
    DataSet(
        name="exdark",
        layout=EXDARK,
        roles={DETECTION},
        holds="real dark photographs with boxes of 12 classes, by light and place: nod",
        source="https://github.com/cs-chan/Exclusively-Dark-Image-Dataset",
        terms="non-commercial academic use; its labels and split lists may not be passed on",
        test_unit="images",
        detectors=_FROM_COCO,
        files="ExDark, ExDark_Annno and the repository's Groundtruth/imageclasslist.txt; or MAET's or YOLA's copy",
    ),
    DataSet(
        name="lis",
        layout=LIS,
        roles={DETECTION},
        holds="real dark photographs with masks, and the same scenes in normal light: nod",
        source="https://github.com/Linwei-Chen/LIS",
        terms="not verified",
        test_unit="images",
        detectors=_FROM_COCO,
        files="annotations, RGB-dark and RGB-normal, and for lis-raw also RAW-dark and RAW-normal",
    ),
    DataSet(
        name="darkface",
        layout=DARKFACE,
        roles={DETECTION},
        holds="real night streets with boxes of faces: nod",
        source="https://flyywh.github.io/CVPRW2019LowLight",
        terms="not verified",
        test_unit="images",
        has_coco_classes=False,
        files="the labelled training set, with image and label",
    ),
    DataSet(
        name="bdd100k",
        layout=BDD100K,
        roles={DETECTION},
        holds="driving frames with boxes, by night to test on and by day as the bright side: nod",
        source="https://bdd-data.berkeley.edu/",
        terms="its own licence, which you accept when you log in",
        test_unit="images",
        detectors=_FROM_COCO,
        files='"100K Images" and "Detection 2020 Labels"',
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

# The roles and the test unit of a user's set in each general layout.
_GENERAL_LAYOUTS = (
    (YOUTUBE_VIS, {VIS}, "videos"),
    (DAVIS, {VIS}, "videos"),
    (COCO_BOXES, {DETECTION}, "images"),
    (YOLO, {DETECTION}, "images"),
    (VOC, {DETECTION}, "images"),
    (PAIRS, {ENHANCEMENT, PROFILES}, "pairs"),
    (LOL, {ENHANCEMENT, PROFILES}, "pairs"),
    (FOOTAGE, {PROFILES, UNPAIRED}, "scenes"),
)
# The layouts that a user's set can have, by their `format` in bench.toml.
FORMATS = {
    layout.name: layout
    for layout in (*(layout for layout, _, _ in _GENERAL_LAYOUTS), EXDARK, LIS, DARKFACE, BDD100K, MSRS, LOL_V2, LSRW)
}
USER_SOURCE = "your own files"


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


def _letters_of(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def spelt_as(name: str) -> DataSet | None:
    """Return the declared set that a folder's name means, whatever its letter case, hyphens and underscores."""
    declared = all_data_sets()
    by_letters = {_letters_of(data_set.name): data_set for data_set in declared.values()}
    return declared.get(name) or by_letters.get(_letters_of(name))


def published_in(layout: Layout) -> DataSet | None:
    """Return the built-in set that a layout is particular to, if any. It is no part of the papers' protocols."""
    return next((entry for entry in BUILT_IN if entry.layout is layout and entry.use is Use.IF_PRESENT), None)


def user_set(name: str, layout: Layout, bright: str | None = None) -> DataSet:
    """Return the declaration of one of the user's sets. In a published set's layout, it serves as that set does."""
    if published := published_in(layout):
        data_set = published._replace(name=name, about=None)
    else:
        roles, test_unit = next((roles, unit) for general, roles, unit in _GENERAL_LAYOUTS if general is layout)
        data_set = DataSet(name, layout, roles, test_unit=test_unit)
    return data_set._replace(source=USER_SOURCE, terms="your own", bright=bright)


def benchmark_name(data_set: DataSet, benchmark: str) -> str:
    """Return what a benchmark of a layout is called in one set: `mine-maet` for `exdark-maet` in the set `mine`."""
    if FORMATS.get(data_set.layout.name) is not data_set.layout:
        return benchmark
    return data_set.name + benchmark.removeprefix(data_set.layout.name)


def missing(name: str) -> str:
    """Return the message that says where to get a data set that is needed."""
    data_set = all_data_sets()[name]
    advice = f"The data set {name!r} is needed. Get it from {data_set.source}, and put it in the --data folder."
    return f"{advice} `bench data get {name}` does that." if data_set.archives else advice
