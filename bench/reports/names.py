"""What methods and data sets are called for people: in our tables, and in a paper with its citations."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from bench.runtime.methods import THEN
from darkbench_adapters.registry import HEAD_SUFFIX

_SHOWN = {"ours": "ours (ELVIS)", "ours-random": "ours-random (ELVIS)"}


class Published(NamedTuple):
    """A method or a data set as papers call it, with the keys of its entries in references.bib."""

    title: str
    keys: tuple[str, ...] = ()


def _published(title: str, *keys: str) -> Published:
    return Published(title, keys)


_ELVIS = _published("ELVIS", "lin2025elvis")
_NOD = "morawski2021nod"

# These are recognised within longer text too, such as the label of a stage.
_WORKS = {
    "lv": _published("Lv et al.", "lv2021attention"),
    "cui": _published("Cui et al.", "cui2021multitask"),
    "lin": _published("Lin et al.", "lin2025den"),
    "ours": _ELVIS,
    "minvis": _published("MinVIS", "huang2022minvis"),
    "genvis": _published("GenVIS", "heo2023genvis"),
    "dvis": _published("DVIS++", "zhang2023dvisplus"),
    "retinanet": _published("RetinaNet", "lin2017focal"),
    "detr": _published("DETR", "carion2020detr"),
    "detr-sam2": _published("DETR + SAM 2", "carion2020detr", "ravi2024sam2"),
    "sdsd": _published("SDSD-Net", "wang2021sdsd"),
    "sci": _published("SCI", "ma2022sci"),
    "zero-dce": _published("Zero-DCE", "guo2020zerodce"),
    "zero-dce++": _published("Zero-DCE++", "li2021zerodcepp"),
    "ruas": _published("RUAS", "liu2021ruas"),
    "vdpnet": _ELVIS._replace(title="VDP-Net"),
}
_DATA_SETS = {
    "ytvis_2019": _published("YouTube-VIS 2019", "yang2019video"),
    "ytvis_2021": _published("YouTube-VIS 2021", "yang2019video"),
    "ovis": _published("OVIS", "qi2022occluded"),
    "davis": _published("DAVIS", "perazzi2016davis", "ponttuset2017davis"),
    "coco": _published("COCO", "lin2014coco"),
    "lmot": _published("LMOT", "wang2024lmot"),
    "lmot-s": _published("LMOT-S", "wang2024lmot", "lin2025elvis"),
    "sdsd": _published("SDSD", "wang2021sdsd"),
    "did": _published("DID", "fu2023did"),
    "bvi-rlv": _published("BVI-RLV", "lin2024bvirlv"),
    "lol": _published("LOL", "wei2018retinex"),
    "lol-v2": _published("LOL-v2", "yang2021sparse"),
    "lsrw": _published("LSRW", "hai2023r2rnet"),
    "real-lol-blur": _published("Real-LOL-Blur", "zhou2022lednet"),
    "nod": _published("NOD", _NOD),
    "msrs": _published("MSRS", "tang2022piafusion", "ha2017mfnet"),
    "exdark": _published("ExDark", "loh2019exdark"),
    "lis": _published("LIS", "chen2023lis"),
    "darkface": _published("DARK FACE", "yang2020advancing"),
    "bdd100k": _published("BDD100K", "yu2020bdd100k"),
    "llvip": _published("LLVIP", "jia2021llvip"),
    "arid": _published("ARID", "xu2020arid"),
}
_ROWS = {
    "ours-random": _ELVIS._replace(title="ELVIS, random profiles"),
    "cui-released": _WORKS["cui"]._replace(title="Cui et al., in ELVIS's code"),
    "lin-released": _WORKS["lin"]._replace(title="Lin et al., in ELVIS's code"),
    "den": _WORKS["lin"],
    "unet": _published("U-Net", _NOD),
    "matched": _published("Matched (darkbench)"),
    "vdpnet-plain": _ELVIS._replace(title="VDP-Net, no cosine loss or fusion"),
    "vdpnet-angular": _ELVIS._replace(title="VDP-Net, no fusion"),
    "sci-fivek": _WORKS["sci"]._replace(title="SCI (FiveK)"),
    "sci-darkface": _WORKS["sci"]._replace(title="SCI (DARK FACE)"),
    "ruas-fivek": _WORKS["ruas"]._replace(title="RUAS (FiveK)"),
    "ruas-darkface": _WORKS["ruas"]._replace(title="RUAS (DARK FACE)"),
    "dvis-offline": _WORKS["dvis"]._replace(title="DVIS++ offline"),
    "elvis": _ELVIS._replace(title="Dark-trained + ELVIS"),
    "patch-light": _published("Patch-wise light", _NOD),
    "block-shuffle": _published("Block shuffle", _NOD),
    "unet-scratch": _published("U-Net from scratch", _NOD),
    "unet-pretrained": _published("U-Net, pre-trained", _NOD),
    "everything": _published("U-Net and both augmentations", _NOD),
    "clahe": _published("CLAHE"),
    "clean": _published("No darkening"),
    "real-pairs": _published("Real pairs"),
}
_PLAIN_WORDS = (
    "adapted bright-start brightened clean-trained constant dark-trained enhance-first fine-tuned gain gamma "
    "normal-light off-the-shelf real start"
)
_METHODS = _WORKS | _ROWS | {word: Published(word.capitalize()) for word in _PLAIN_WORDS.split()}
_BACKBONES = {
    "r10": "ResNet-10",
    "r18": "ResNet-18",
    "r50": "ResNet-50",
    "swinn": "minimal Swin",
    "swint": "Swin-T",
    "swinl": "Swin-L",
    "vitn": "minimal ViT",
    "vits": "ViT-S",
    "vitl": "ViT-L",
}


def shown_name(row: str) -> str:
    """Return a row's name as tables for people show it."""
    return _SHOWN.get(row, row)


def _joined(first: Published, word: str, second: Published) -> Published:
    return Published(f"{first.title}{word}{second.title}", tuple(dict.fromkeys(first.keys + second.keys)))


def published_method(row: str) -> Published:
    """Return a row's method as papers call it. A user's own method keeps its name."""
    if row in _METHODS:
        return _METHODS[row]
    enhancer, then, model = row.partition(THEN)
    if then:
        return _joined(published_method(enhancer), ", then ", published_method(model))
    if row.endswith(HEAD_SUFFIX):
        return _joined(published_method(row.removesuffix(HEAD_SUFFIX)), " + ", _ELVIS)
    network, _, backbone = row.rpartition("-")
    if network in _METHODS and backbone in _BACKBONES:
        return _METHODS[network]._replace(title=f"{_METHODS[network].title} ({_BACKBONES[backbone]})")
    return _DATA_SETS.get(row, Published(row))


def _named_in(texts: Iterable[str], known: dict[str, Published]) -> list[Published]:
    longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    found = {name for text in texts for name in re.findall(rf"(?<![\w.-])({longest_first})(?![\w.:])", text)}
    return [published for name, published in known.items() if name in found]


def methods_named_in(texts: Iterable[str]) -> list[Published]:
    """Return the published methods that these texts name."""
    return _named_in(texts, _WORKS)


def data_sets_named_in(texts: Iterable[str]) -> list[Published]:
    """Return the published data sets that these texts name."""
    return _named_in(texts, _DATA_SETS)


def listed(names: Iterable[str]) -> str:
    """Return names as in a sentence: "a", "a and b", "a, b and c"."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
