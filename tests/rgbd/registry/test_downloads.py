"""Backbone downloads, from a mock hub on the loopback interface."""

import hashlib
import http.server
import threading
import time
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from keras_rgbd.errors import UserError
from keras_rgbd.registry import downloads

CONTENT, REVISION = b"weights", "a" * 40
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Replies with each of `statuses` once, and then with `content`. Records the request `paths` and retry `delays`."""
    state = SimpleNamespace(statuses=[], content=CONTENT, paths=[], delays=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.paths.append(self.path)
            self.send_response_only(state.statuses.pop(0) if state.statuses else 200)
            for name, value in {"X-Repo-Commit": REVISION, "ETag": SHA256, "Content-Length": len(CONTENT)}.items():
                self.send_header(name, value)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(state.content)

    def record_delay(seconds, sleep=time.sleep):
        """Threads that earlier tests left running still sleep."""
        (state.delays.append if threading.current_thread() is threading.main_thread() else sleep)(seconds)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as state.server:
        threading.Thread(target=state.server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{state.server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 120)
        monkeypatch.setattr(time, "sleep", record_delay)
        monkeypatch.setenv("KERAS_RGBD_CACHE", str(tmp_path))
        monkeypatch.setitem(downloads.BACKBONE_SOURCES, "tiny", downloads.BackboneSource("a/model", REVISION, SHA256))
        yield state
        state.server.shutdown()


@pytest.mark.parametrize("statuses", [[], [429, 429], [503, 503, 503]])
def test_the_pinned_revision_is_downloaded_once_despite_transient_errors(hub, statuses):
    hub.statuses += statuses
    assert downloads.download_backbone_weights("tiny").read_bytes() == CONTENT
    assert {path for path in hub.paths if "/resolve/" in path} == {f"/a/model/resolve/{REVISION}/model.safetensors"}
    hub.paths.clear()
    assert (downloads.download_backbone_weights("tiny").read_bytes(), hub.paths) == (CONTENT, [])


def test_no_network_fails_without_retries(hub):
    hub.server.shutdown()
    hub.server.server_close()
    with pytest.raises(UserError, match=r"isn't in the cache.*download.*filled cache$"):
        downloads.download_backbone_weights("tiny")
    assert hub.delays == []


def test_a_persistent_error_ends_in_one_line(hub):
    hub.statuses += [503] * 100
    with pytest.raises(UserError, match="can't be fetched"):
        downloads.download_backbone_weights("tiny")


def test_a_corrupt_download_is_rejected_and_then_replaced(hub):
    hub.content = b"corrupt"
    with pytest.raises(UserError, match="SHA-256 is wrong"):
        downloads.download_backbone_weights("tiny")
    hub.content = CONTENT
    assert downloads.download_backbone_weights("tiny").read_bytes() == CONTENT
