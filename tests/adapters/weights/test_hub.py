"""Downloads from a made-up hub: partial caches, offline nodes, revisions and fetching ahead."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download

from bench.stages.cache import Cache
from darkbench_adapters.weights import pretrained

COMMIT = "ab" * 20
FILES = ("config.json", "model.safetensors", "preprocessor_config.json", "README.md")


@pytest.fixture
def hub(monkeypatch):
    """Serves any repository on the loopback address, and yields the list of requests."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            path = self.path.partition("?")[0]
            revision = path.partition("/resolve/")[2].partition("/")[0]
            if "/tree/" in path:
                body = json.dumps(
                    [{"type": "file", "path": name, "size": len(name), "oid": oid(name)} for name in FILES]
                )
            else:
                body = path.rpartition("/")[2] if revision else json.dumps({"id": "any", "sha": COMMIT})
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Repo-Commit", COMMIT if revision == "main" else revision)
            self.send_header("ETag", f'"{oid(body)}"')
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body.encode())

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    def oid(text):
        return hashlib.sha1(text.encode()).hexdigest()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield requests
        server.shutdown()


@pytest.mark.parametrize("repository", [pretrained.DETR, "someone/detector"])
def test_a_partial_cache_is_completed_and_a_whole_one_makes_no_request(hub, repository):
    revision = pretrained.PINS[repository].revision if repository in pretrained.PINS else "main"
    for name in ("config.json", "model.safetensors"):  # as transformers leaves it
        hf_hub_download(repository, name, revision=revision)
    folder = pretrained.hub_folder(repository)
    assert {file.name for file in folder.iterdir()} == set(FILES) - {"README.md"}
    assert folder.name == (COMMIT if revision == "main" else revision)
    hub.clear()
    assert pretrained.hub_folder(repository) == folder and hub == []
    (folder / "preprocessor_config.json").unlink()
    assert (pretrained.hub_folder(repository) / "preprocessor_config.json").is_file()


def test_offline_a_partial_cache_is_named_without_a_request(hub, monkeypatch):
    for name in ("config.json", "model.safetensors"):
        hf_hub_download(pretrained.DETR, name, revision=pretrained.PINS[pretrained.DETR].revision)
    hub.clear()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(pretrained.WeightsUnavailable, match="--fetch"):
        pretrained.hub_folder(pretrained.DETR)
    assert hub == []


def test_a_stage_notes_the_revisions_that_it_used(hub):
    def build(folder):
        pretrained.hub_folder("someone/detector")
        return {"images": 3}

    stage = Cache(Path("cache")).stage("predict", "", {}, [], build, str, needs=[pretrained.VGG16])
    revisions = {"someone/detector": COMMIT, pretrained.VGG16: pretrained.PINS[pretrained.VGG16].revision}
    assert stage.history()[-1].notes == {"images": 3, "revisions": revisions}


def test_fetch_gets_what_a_run_needs_and_reports_what_it_could_not(cli, hub, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", "torch")
    report = {entry["name"]: entry for entry in cli("compare", "--synth", "lv", "--fetch", "--json", status=1).json}
    assert "could not be downloaded" in report.pop(pretrained.FID_INCEPTION)["error"]
    assert {pretrained.VGG16, pretrained.DINOV2_SMALL, pretrained.RESNET18} <= report.keys() and not Path(
        "results"
    ).exists()
    hub.clear()
    assert all(str(pretrained.hub_folder(name)) == entry["path"] for name, entry in report.items()) and hub == []


def test_a_timeout_of_decades_does_not_stop_a_download(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    assert (pretrained.hub_folder(pretrained.RESNET18) / "model.safetensors").is_file()
