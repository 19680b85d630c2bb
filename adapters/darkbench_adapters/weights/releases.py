"""The weights that the authors of the published enhancers released: their addresses, licences and training data."""

from typing import NamedTuple
from urllib.parse import quote

from darkbench_adapters.weights.downloads import PinnedFile


class Source(NamedTuple):
    """A published enhancer, and the commit of its authors' repository that holds its weights."""

    title: str
    citation: str
    licence: str  # of the weights
    repository: str
    commit: str


class Release(NamedTuple):
    """One checkpoint of a published enhancer."""

    source: Source
    trained_on: str
    file: PinnedFile


_NOT_COMMERCIAL = "CC BY-NC 4.0, for academic use"
SCI = Source("SCI", "Ma et al., 2022", "MIT", "vis-opt-group/SCI", "9d28a3f1237df248bb765e7fee16f7c4ac7dbeee")
ZERO_DCE = Source(
    "Zero-DCE", "Guo et al., 2020", _NOT_COMMERCIAL, "Li-Chongyi/Zero-DCE", "e0f4adc54d0f23348c4a9b84acc08fe8778d5bfd"
)
ZERO_DCE_PLUS_PLUS = Source(
    "Zero-DCE++",
    "Li et al., 2021",
    _NOT_COMMERCIAL,
    "Li-Chongyi/Zero-DCE_extension",
    "09f202b690f82da939b8e6ec8535960ae97ad8bd",
)
RUAS = Source("RUAS", "Liu et al., 2021", "none stated", "KarelZhang/RUAS", "f621bb19ceffbe27b2d9625bb806bc7cc60aea7b")


def _release(source: Source, trained_on: str, path: str, sha256: str) -> Release:
    address = f"https://raw.githubusercontent.com/{source.repository}/{source.commit}/{quote(path)}"
    return Release(source, trained_on, PinnedFile(address, sha256))


RELEASES = {
    "sci": _release(
        SCI, "LOL and LSRW", "weights/medium.pt", "4ff1e7e66e8f18114f790e5085ca4c936f0858e329e7ad1cb65b8aa09a9c6916"
    ),
    "sci-fivek": _release(
        SCI, "FiveK", "weights/easy.pt", "b17326a26a93bf187ecbab217f9d3c57467a8b56020d4d9ff600ba257bbffb36"
    ),
    "sci-darkface": _release(
        SCI, "DARK FACE", "weights/difficult.pt", "657fa1f280cae1035df0d5cbe628e91f2d0f28660df608a3fa3f7e9a71da5a13"
    ),
    "zero-dce": _release(
        ZERO_DCE,
        "SICE",
        "Zero-DCE_code/snapshots/Epoch99.pth",
        "a4395acb874f320375d9704997cef874eaaaaa26a1777ceb29a92b70f74c3612",
    ),
    "zero-dce++": _release(
        ZERO_DCE_PLUS_PLUS,
        "SICE",
        "Zero-DCE++/snapshots_Zero_DCE++/Epoch99.pth",
        "ca8855b90df9a80fa4195a831f33d3476b1964f787eb70602797c773067f3b84",
    ),
    "ruas": _release(RUAS, "LOL", "ckpt/lol.pt", "f45a881a9b836fff4a3172481f28c9eb4d91bc4df54ec064092f39ce40abcdcd"),
    "ruas-fivek": _release(
        RUAS, "FiveK", "ckpt/upe.pt", "2252d3d909e346b547232c7015f034685aac75181171c6caf90ee12d87ca36c1"
    ),
    "ruas-darkface": _release(
        RUAS, "DARK FACE", "ckpt/dark.pt", "59083ec4dd4a2b7926c182a4add1519b9646a3aca6c39cfdb7d496fe885828e4"
    ),
}
