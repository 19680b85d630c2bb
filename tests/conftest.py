import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from bench.cli.main import main
from darkbench_adapters.weights import downloads
from darkbench_adapters.weights.pretrained import WeightsUnavailable
from tests.support import SHARED

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    """One cache for all of pytest-xdist's workers, so that a stage which several tests need is built once."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "cache"
    folder.mkdir(exist_ok=True)
    return folder


def no_download(address):
    raise WeightsUnavailable("tests fetch weights from the hub only")


def loopback_only(pinned, download=downloads._download):
    if not pinned.address.startswith("http://127.0.0.1:"):
        raise WeightsUnavailable(f"{pinned.path.name} could not be downloaded: tests ask only their own servers")
    download(pinned)


@pytest.fixture(autouse=True)
def isolated(tmp_path, cache, monkeypatch):
    """Each test works in an empty folder, and none touches the user's cache or data."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_CACHE", str(cache))
    monkeypatch.delenv("BENCH_DATA", raising=False)
    monkeypatch.setattr("darkbench_adapters.weights.pretrained.download", no_download)
    monkeypatch.setattr(downloads, "_download", loopback_only)


@pytest.fixture(scope="session")
def shared() -> Path:
    if not SHARED.is_dir():
        if os.environ.get("CI") and os.environ.get("REQUIRE_SHARED"):
            pytest.fail("../shared is missing")
        pytest.skip("the real samples and official scores in ../shared are absent")
    return SHARED


@pytest.fixture
def cli(capsys):
    def run(*arguments, status=0):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert code == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return run
