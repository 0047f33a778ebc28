"""Tests of selecting and downloading pretrained weights, and of the fallback without them."""

import hashlib
import http.server
import socket
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants as hub_constants

from gan_cli.nets import pretrained
from gan_cli.nets.backbone import RESNET_MODELS
from gan_cli.training.builder import load_data_module
from gan_cli.training.environment import resolve_config
from tests.helpers import compose_config, create_resnet_weights, read_result, write_images
from tests.metrics.dinov2_weights import create_dinov2_weights

PHOTO_OVERRIDES = "data=folder data.path=photos"
RESNET18 = RESNET_MODELS["resnet18"]

pytestmark = pytest.mark.usefixtures("no_reports")


@pytest.fixture
def photos():
    write_images(Path("photos"), 4)


@pytest.fixture
def use_local_hub(monkeypatch):
    """Return a function that points the Hub client at a local port, with an empty cache."""

    def set_hub_port(port):
        endpoint = f"http://127.0.0.1:{port}"
        url_template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(hub_constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(hub_constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(hub_constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
        monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub_constants, "HF_HUB_ETAG_TIMEOUT", 10)  # The environment may set it.
        monkeypatch.setattr(hub_constants, "HF_TOKEN_PATH", str(Path("no_token").absolute()))

    return set_hub_port


@pytest.fixture
def mock_hub(use_local_hub, monkeypatch):
    """Serve random weights as the Hub, and skip the client's delays between retries.

    The yielded object has `requests`, the (method, path) pairs received, and `error_statuses`, the
    HTTP statuses of the next responses. A status of None drops the connection.
    """
    client_time = SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})
    monkeypatch.setattr("huggingface_hub.utils._http.time", client_time)
    dinov2_weights = create_dinov2_weights()
    resnet_weights = create_resnet_weights()
    hub = SimpleNamespace(requests=[], error_statuses=[])

    class HubHandler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.requests.append((self.command, self.path))
            if hub.error_statuses:
                if status := hub.error_statuses.pop(0):
                    self.send_error(status)
                return
            content = dinov2_weights if "dinov2" in self.path else resnet_weights
            self.send_response(200 if self.path.endswith("/model.safetensors") else 404)
            self.send_header("X-Repo-Commit", self.path.split("/")[-2])
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        def do_GET(self):
            self.do_HEAD()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        use_local_hub(server.server_port)
        yield hub
        server.shutdown()


@pytest.mark.usefixtures("hub_cache", "photos")
@pytest.mark.parametrize(
    "overrides, model, backbone, judge",
    [
        (PHOTO_OVERRIDES, "projected", "resnet18", "dinov2"),
        (
            f"{PHOTO_OVERRIDES} penalty.weight=6 schedule.decay_from=0.1",
            "projected",
            "resnet18",
            "dinov2",
        ),
        (f"{PHOTO_OVERRIDES} backbone=none", "projected", "none", "dinov2"),
        (f"{PHOTO_OVERRIDES} model=wgan_gp", "wgan_gp", "resnet18", "dinov2"),
        (f"{PHOTO_OVERRIDES} model=r1gan", "r1gan", "none", "dinov2"),
        (f"{PHOTO_OVERRIDES} model=r1gan judge=patches", "r1gan", "none", "patches"),
        ("model=wgan_gp", "wgan_gp", "none", "patches"),
        ("", "r1gan", "none", "patches"),
    ],
)
def test_auto_selects_model_backbone_and_judge(overrides, model, backbone, judge):
    raw_config = compose_config(overrides)
    config = resolve_config(raw_config, load_data_module(raw_config).info, has_gpu=False)
    assert config.model.name == model
    assert config.backbone.name == backbone
    assert config.judge == judge


@pytest.mark.parametrize(
    "model_default, expected_model", [("", "projected"), ("  - override /model: r1gan\n", "r1gan")]
)
def test_user_config_on_folder_defaults_to_projected(gan_train, model_default, expected_model):
    Path("configs/experiment").mkdir(parents=True)
    Path("configs/experiment/custom.yaml").write_text(
        f"defaults:\n  - override /data: folder\n{model_default}data: {{path: photos}}\n"
    )
    output = gan_train("--config-dir configs experiment=custom --cfg job").out
    assert f"name: {expected_model}" in output


def test_cifar10_defaults_to_r1gan():
    assert compose_config("data=cifar10")["model"]["name"] == "r1gan"


@pytest.mark.usefixtures("photos", "no_evaluation")
def test_offline_auto_falls_back_with_warnings(train_tiny):
    output = train_tiny(PHOTO_OVERRIDES, "steps=1").out
    assert "without a backbone" in output
    assert "weaker" in output
    assert "backbone=none" in output


@pytest.mark.usefixtures("photos")
def test_offline_explicit_choice_fails_before_run_is_created(train_tiny):
    error = train_tiny(PHOTO_OVERRIDES, "backbone=resnet18 out=run", status=2).err
    assert "huggingface.co/timm/resnet18" in error
    assert "backbone.weights=FILE" in error
    error = train_tiny(PHOTO_OVERRIDES, "judge=dinov2 out=run", status=2).err
    assert "judge=dinov2 requires" in error
    assert not Path("run").exists()


@pytest.mark.usefixtures("photos")
def test_resumed_sweep_keeps_its_feature_extractor(train_tiny, gan_train, at_step, request):
    at_step(1)
    train_tiny("-m model=r1gan seed=0,1 steps=2 out=sweep", PHOTO_OVERRIDES, status=130)
    request.getfixturevalue("hub_cache")  # DINOv2 becomes available between the two launches.
    gan_train("resume=sweep")
    assert read_result("sweep/0")["judge"] == read_result("sweep/1")["judge"]
    assert "judge cannot" in gan_train("resume=sweep/0 steps=3 judge=dinov2", status=2).err


@pytest.mark.usefixtures("photos", "hub_cache")
def test_sweep_ranks_each_feature_extractor_separately(train_tiny):
    sweep_args = "-m model=r1gan,projected judge=patches,dinov2 steps=1 out=sweep"
    output = train_tiny(sweep_args, PHOTO_OVERRIDES).out
    extractor_ids = [read_result(f"sweep/{job_index}")["judge"] for job_index in range(4)]
    assert extractor_ids[:2] == extractor_ids[2:]
    assert extractor_ids[0] != extractor_ids[1]
    assert output.count("(judge ") == 2


@pytest.mark.usefixtures("no_evaluation")
def test_weights_are_downloaded_once_and_only_when_needed(train_tiny, mock_hub):
    train_tiny("steps=1")
    assert not mock_hub.requests
    assert "Downloading" in train_tiny("steps=1 backbone=resnet18").out
    pinned_path = f"/timm/resnet18.a1_in1k/resolve/{RESNET18.revision}/model.safetensors"
    assert ("GET", pinned_path) in mock_hub.requests
    mock_hub.requests.clear()
    train_tiny("steps=1 backbone=resnet18")
    assert not mock_hub.requests


def resolve_photo_config():
    """Return the backbone and the feature extractor of a default run on ./photos."""
    raw_config = compose_config(PHOTO_OVERRIDES)
    config = resolve_config(raw_config, load_data_module(raw_config).info, has_gpu=False)
    return config.backbone.name, config.judge


@pytest.mark.parametrize("error_statuses", [[429], [429, 503, 500, 429], [None]])
def test_transient_hub_errors_are_retried(photos, mock_hub, error_statuses):
    mock_hub.error_statuses += error_statuses
    assert resolve_photo_config() == ("resnet18", "dinov2")


@pytest.mark.parametrize("status", [429, 503])
def test_hub_outage_is_an_error_and_is_not_cached(train_tiny, photos, mock_hub, status):
    mock_hub.error_statuses += [status] * 100
    error = train_tiny(PHOTO_OVERRIDES, "out=run", status=2).err
    assert str(status) in error
    assert "HF_HUB_OFFLINE=1" in error
    assert not Path("run").exists()
    mock_hub.error_statuses.clear()
    assert resolve_photo_config() == ("resnet18", "dinov2")


@pytest.mark.parametrize("status", [403, None])
def test_blocked_hub_falls_back_and_is_not_cached(photos, mock_hub, status):
    mock_hub.error_statuses += [status] * 100
    assert resolve_photo_config() == ("none", "patches")
    assert len(mock_hub.requests) <= 6
    mock_hub.error_statuses.clear()
    assert resolve_photo_config() == ("resnet18", "dinov2")


@pytest.mark.usefixtures("photos", "_use_small_dinov2")
def test_evaluation_works_offline_after_training(train_tiny, gan_eval, mock_hub, monkeypatch):
    train_tiny(PHOTO_OVERRIDES, "model=r1gan steps=1 out=run")
    monkeypatch.setattr(hub_constants, "HF_HUB_OFFLINE", True)
    mock_hub.requests.clear()
    gan_eval("run=run n=8 device=cpu out=scores")
    assert "facebook/dinov2-small" in next(Path("scores").glob("*.json")).read_text()
    assert not mock_hub.requests


def test_unresponsive_hub_times_out(train_tiny, use_local_hub, monkeypatch):
    assert 2 * pretrained.HUB_TIMEOUT_SECONDS < 30  # A run may request two models.
    monkeypatch.setattr(pretrained, "HUB_TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as unresponsive_server:
        use_local_hub(unresponsive_server.getsockname()[1])
        start_time = time.monotonic()
        error = train_tiny("steps=1 backbone=resnet18", status=2).err
    assert time.monotonic() - start_time < 9  # The client's own default timeout is 10 seconds.
    assert "backbone.weights=FILE" in error
