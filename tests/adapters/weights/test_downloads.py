"""Pinned files, from a server on the loopback address."""

import hashlib
from pathlib import Path

import pytest
import torch

from darkbench_adapters.weights.downloads import PinnedFile, WeightsUnavailable, local_copy, pinned_by_name
from tests.support.serving import serving

CONTENT = b"some weights"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    Path("net.pth").write_bytes(CONTENT)
    with serving(tmp_path, monkeypatch) as served:
        yield served


def test_a_file_is_downloaded_once_and_again_if_it_is_damaged(server):
    address, requests = server
    pinned = PinnedFile(f"{address}/net.pth", SHA256)
    file = local_copy(pinned)
    assert local_copy(pinned).read_bytes() == CONTENT and len(requests) == 1
    assert file.stat().st_mode == Path("net.pth").stat().st_mode
    file.write_bytes(CONTENT[:4])
    assert local_copy(pinned).read_bytes() == CONTENT and len(requests) == 2


@pytest.mark.parametrize(("name", "cause"), [("net.pth", "SHA-256"), ("absent.pth", "HTTPError")])
def test_a_failed_download_says_why_and_leaves_nothing(server, name, cause):
    pinned = PinnedFile(f"{server[0]}/{name}", SHA256[:-1] + "x")
    with pytest.raises(WeightsUnavailable, match=cause):
        local_copy(pinned)
    assert list(pinned.path.parent.iterdir()) == []


def test_offline_no_request_is_made(server, monkeypatch):
    address, requests = server
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(WeightsUnavailable, match="HF_HUB_OFFLINE"):
        local_copy(PinnedFile(f"{address}/net.pth", SHA256))
    assert requests == []


def test_a_file_named_for_its_hash_lands_where_pytorch_keeps_it(server):
    name = f"net-{SHA256[:8]}.pth"
    Path(name).write_bytes(CONTENT)
    assert local_copy(pinned_by_name(f"{server[0]}/{name}")) == Path(torch.hub.get_dir(), "checkpoints", name)
