"""Fixtures shared by all tests."""

import copy
import gc
import importlib
import itertools
import os
import shutil
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

os.environ["OMP_NUM_THREADS"] = "1"  # tests run in parallel, and compare runs bit for bit
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # otherwise each subprocess recompiles the package
# huggingface_hub reads these variables on import. Only tests marked `pretrained` override them.
os.environ.setdefault(
    "USERS_HF_HOME", os.environ.get("HF_HOME", f"{Path.home()}/.cache/huggingface")
)
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": f"{os.devnull}/no-weights"}

import pytest
from filelock import FileLock
from PIL import Image

from gan_cli.cli import edit, evaluate, export, sample, train
from gan_cli.config.config_files import ConfigFiles
from gan_cli.config.hydra_internals import PRIMARY_CONFIG_NAME
from gan_cli.config.registry import GROUPS, list_builtin_choices
from gan_cli.evaluation.factory import EVALUATORS
from gan_cli.metrics.dinov2 import DINOV2
from gan_cli.nets.backbone import RESNET_MODELS
from gan_cli.nets.clusters import BalancedKMeans
from gan_cli.nets.pretrained import PretrainedModel
from gan_cli.reporting import run_page, sweep_page
from gan_cli.training.trainer import Trainer
from gan_cli.utils import log
from gan_cli.utils.hashing import compute_fingerprint
from tests.helpers import TINY_OVERRIDES, create_resnet_weights, draw_disc, run_command, split_args
from tests.metrics.dinov2_weights import SMALL_DINOV2_OPTIONS, create_dinov2_weights


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, which would rescan them repeatedly."""
    gc.freeze()


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _use_temporary_directories(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(autouse=True, scope="session")
def _record_suppressed_errors():
    """Yield the list of (operation, error) pairs that `suppress_errors` has caught."""
    suppressed_errors = []
    log_suppressed_error = log.log_suppressed_error

    def record_error(operation, error):
        suppressed_errors.append((operation, error))
        log_suppressed_error(operation, error)

    with mock.patch.object(log, "log_suppressed_error", record_error):
        yield suppressed_errors


@pytest.fixture(autouse=True)
def _fail_on_suppressed_errors(request, _record_suppressed_errors):
    """Fail a test if `suppress_errors` caught an error, unless the test expects one."""
    yield
    suppressed_errors = list(_record_suppressed_errors)
    _record_suppressed_errors.clear()
    if "expect_suppressed_errors" in request.fixturenames:
        assert suppressed_errors, "The test expects a suppressed error, and there was none."
    elif suppressed_errors:
        operation, error = suppressed_errors[0]
        raise AssertionError(f"An error was suppressed in: {operation}") from error


@pytest.fixture
def expect_suppressed_errors(_record_suppressed_errors):
    """Require that `suppress_errors` catches an error. Return the (operation, error) pairs."""
    return _record_suppressed_errors


@pytest.fixture(autouse=True, scope="session")
def _limit_latent_codes():
    """Limit MAX_CODED_IMAGES to 300, because encoding all 5,000 digits takes 15 seconds."""
    with mock.patch("gan_cli.nets.latent_codes.MAX_CODED_IMAGES", 300):
        yield


@pytest.fixture(autouse=True, scope="module")
def _reduce_fixed_costs(request):
    """Shrink batch norm calibration and shuffling, which dominate a tiny run's time.

    This changes exact results, so a module that compares with stored runs or with other processes
    is marked `unpatched`.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        if not request.node.get_closest_marker("unpatched"):
            monkeypatch.setattr("gan_cli.sampling.BATCH_NORM_CHUNK_COUNT", 1)
            monkeypatch.setattr("gan_cli.data.loaders.SHUFFLE_BLOCK_SIZE", 1024)
        yield


@pytest.fixture(autouse=True, scope="session")
def _cache_builtin_configs():
    """Compose each choice of built-in files once, since Hydra is slower than a tiny run."""
    load = ConfigFiles.load
    cache = {}
    builtin_args = {f'{group}="{name}"' for group in GROUPS for name in list_builtin_choices(group)}

    def load_with_cache(files, config_name, args):
        if files.cli_flags or config_name != PRIMARY_CONFIG_NAME or set(args) - builtin_args:
            return load(files, config_name, args)
        key = tuple(args)
        if key not in cache:
            cache[key] = load(files, config_name, args)
        return cache[key]

    with mock.patch.object(ConfigFiles, "load", load_with_cache):
        yield


@pytest.fixture(autouse=True, scope="session")
def _cache_clusters():
    """Cluster each dataset once, since k-means is slower than a tiny run."""
    fit = BalancedKMeans.fit
    cache = {}

    def fit_with_cache(kmeans, real_batches):
        batches = list(real_batches)
        fingerprint = compute_fingerprint(*(batch.numpy().tobytes() for batch in batches))
        key = (kmeans.cluster_count, fingerprint)
        if key not in cache:
            fit(kmeans, batches)
            cache[key] = copy.deepcopy(dict(kmeans.named_buffers()))
        for name, buffer in cache[key].items():
            kmeans.register_buffer(name, buffer.clone(), persistent=False)

    with mock.patch.object(BalancedKMeans, "fit", fit_with_cache):
        yield


def create_command_fixture(cli_module):
    """Return a fixture that calls a command in this process and checks its exit status."""

    @pytest.fixture
    def command_fixture(capsys):
        def call_command(*args, status=0):
            capsys.readouterr()
            actual_status = cli_module.main(split_args(*args))
            result = CommandResult(actual_status, *capsys.readouterr())
            assert result.status == status, result.out + result.err
            return result

        return call_command

    return command_fixture


gan_train = create_command_fixture(train)
gan_sample = create_command_fixture(sample)
gan_edit = create_command_fixture(edit)
gan_eval = create_command_fixture(evaluate)
gan_export = create_command_fixture(export)


@pytest.fixture
def train_tiny(gan_train):
    """Return a function that calls gan-train with very small networks on the CPU."""
    return lambda *args, **options: gan_train(TINY_OVERRIDES, "device=cpu", *args, **options)


@pytest.fixture
def at_step(monkeypatch):
    """Yield at_step(n, action), which calls action(trainer) once, after a run's step n.

    The default action is SIGINT. The test fails if a scheduled action is never called.
    """
    pending_actions = []
    train_step = Trainer.train_step

    def train_step_with_hook(trainer, *args, **kwargs):
        train_step(trainer, *args, **kwargs)
        if pending_actions and pending_actions[0][0] == trainer.step:
            _, action = pending_actions.pop(0)
            action(trainer)

    def schedule_action(step, action=lambda trainer: signal.raise_signal(signal.SIGINT)):
        pending_actions.append((step, action))

    monkeypatch.setattr(Trainer, "train_step", train_step_with_hook)
    yield schedule_action
    assert not pending_actions, f"No run reached step {pending_actions[0][0]}."


@pytest.fixture
def no_reports(monkeypatch):
    """Skip writing report.html."""
    # A module that is first imported during the test would keep the replacement afterward.
    for module_name in ("gan_cli.training.run", "gan_cli.sweeps.runner"):
        importlib.import_module(module_name)
    for page_writer in (run_page.write_run_page, sweep_page.write_sweep_page):
        name = page_writer.__name__
        for module_name, module in list(sys.modules.items()):
            if module_name.startswith("gan_cli.") and getattr(module, name, None) is page_writer:
                monkeypatch.setattr(module, name, lambda *args, **kwargs: None)


@pytest.fixture
def no_evaluation(monkeypatch):
    """Replace scoring and rendering with constants. The score falls with each call."""
    call_counter = itertools.count(1)
    replacements = {
        "prepare_scorer": lambda *args: None,
        "compute_metrics": lambda *args: {"score": 100 / next(call_counter)},
        "compute_baselines": lambda *args: {"real_score": 0.01},
        "compute_untrained_score": lambda *args: 1000.0,
        "render_samples": lambda *args: Image.new("L", (4, 4)),
        "render_real_samples": lambda *args: Image.new("L", (4, 4)),
    }
    for evaluator_class in EVALUATORS.values():
        for name, replacement in replacements.items():
            monkeypatch.setattr(evaluator_class, name, replacement)


@pytest.fixture
def _use_small_dinov2(monkeypatch):
    create_meta_model = PretrainedModel.create_meta_model

    def create_small_meta_model(model, **options):
        if model == DINOV2:
            options |= SMALL_DINOV2_OPTIONS
        return create_meta_model(model, **options)

    monkeypatch.setattr(PretrainedModel, "create_meta_model", create_small_meta_model)


@pytest.fixture(scope="session")
def _hub_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hub")
    weights = {RESNET_MODELS["resnet18"]: create_resnet_weights(), DINOV2: create_dinov2_weights()}
    for model, content in weights.items():
        model_directory = directory / f"models--{model.repository.replace('/', '--')}"
        snapshot_directory = model_directory / "snapshots" / model.revision
        snapshot_directory.mkdir(parents=True)
        (snapshot_directory / "model.safetensors").write_bytes(content)
    return directory


@pytest.fixture
def hub_cache(_hub_directory, _use_small_dinov2, monkeypatch):
    """Use and return a hub cache with random weights for ResNet-18 and a one-block DINOv2."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(_hub_directory))
    return _hub_directory


@pytest.fixture
def small_dinov2_overrides(_use_small_dinov2):
    """Write random weights of a small DINOv2 to ./dino, and return gan-eval's overrides."""
    Path("dino").mkdir()
    Path("dino/model.safetensors").write_bytes(create_dinov2_weights())
    return "weights=dino device=cpu"


@pytest.fixture(scope="session")
def _disc_run_directory(tmp_path_factory):
    """Train the disc run once for all pytest-xdist workers, and return its directory."""
    root = tmp_path_factory.getbasetemp()
    directory = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "discs"
    with FileLock(directory.with_suffix(".lock")):
        if not directory.exists():
            train_disc_run(directory)
    return directory / "run"


def train_disc_run(directory):
    (directory / "images").mkdir(parents=True)
    for index in range(300):
        draw_disc(index, 16).save(directory / f"images/{index}.png")
    run_command(
        train,
        "data=folder data.size=16 model=r1gan net=style net.width=8 net.latent=16 augment=none",
        "ema.half_life=500 batch_size=32 steps=500 judge=patches device=cpu precision=fp32",
        [f"data.path={directory}/images", f"data.cache={directory}/cache", f"out={directory}/run"],
    )


@pytest.fixture
def disc_run(_disc_run_directory):
    """Provide ./run, trained on discs on a dark background, and the unseen disc ./photo.png."""
    shutil.copytree(_disc_run_directory, "run")
    draw_disc(1000, 96).save("photo.png")


@pytest.fixture
def browser_page():
    """Yield a Chromium page. A script error or a request to another host fails the test."""
    from playwright.sync_api import sync_playwright

    chromium_path = shutil.which("chromium")
    assert chromium_path, "These tests need chromium on the PATH."
    failures = []

    def check_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:", "file:")):
            failures.append(request.url)

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium_path).new_page()
        page.on("pageerror", failures.append)
        page.on("request", check_request)
        yield page
    assert not failures
