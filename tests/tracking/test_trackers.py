"""Tests of plug-in trackers, and of the built-in ones with real clients on local storage."""

import socket
import threading
from pathlib import Path

import pytest

import gan_cli
from gan_cli.config import registry
from gan_cli.tracking import Tracker
from tests.helpers import find_free_port, read_result, write_images

pytestmark = pytest.mark.usefixtures("no_reports")
FREQUENT_LOGGING = "every.log=1 every.sample=2"
POINT_OVERRIDES = f"data=gaussian device=cpu net.width=4 {FREQUENT_LOGGING}"
LEVELDB_HEADER_BYTES = 7


@pytest.fixture(autouse=True)
def _unregister_custom_tracker():
    yield
    registry.plugin_trackers.pop("custom", None)


def read_wandb_records(run_path):
    """Return the protobuf records of a run's offline W&B files, which use LevelDB's log format."""
    from wandb.proto.wandb_internal_pb2 import Record

    records = []
    for path in sorted(Path(run_path).glob("wandb/offline-run-*/*.wandb")):
        content = path.read_bytes()
        offset = LEVELDB_HEADER_BYTES  # the file's header is as long as a record's
        while offset < len(content):
            length = int.from_bytes(content[offset + 4 : offset + 6], "little")
            start = offset + LEVELDB_HEADER_BYTES
            offset = start + length
            records.append(Record.FromString(content[start:offset]))
    return records


def test_mlflow_keeps_run_across_resume_and_nests_sweep(gan_train, no_evaluation, monkeypatch):
    import mlflow

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path.cwd()}/mlflow.db")
    output = gan_train("-m seed=0,1 steps=2 mlflow=true out=sweep", POINT_OVERRIDES).out
    assert "tracker" not in output
    gan_train("resume=sweep/0 steps=4")

    client = mlflow.MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("gan-train").experiment_id])
    assert sorted(run.info.run_name for run in runs) == ["sweep", "sweep/0", "sweep/1"]
    runs_by_name = {run.info.run_name: run for run in runs}
    second_job = runs_by_name["sweep/1"]
    assert second_job.data.tags["mlflow.parentRunId"] == runs_by_name["sweep"].info.run_id
    assert set(second_job.data.tags) == {"mlflow.parentRunId", "mlflow.runName"}
    assert second_job.info.user_id == "unknown"
    assert second_job.data.params["seed"] == "1"
    resumed_job = runs_by_name["sweep/0"].info
    assert resumed_job.status == "FINISHED"
    history = client.get_metric_history(resumed_job.run_id, "d_loss")
    assert [metric.step for metric in history] == [1, 2, 3, 4]
    assert len(client.list_artifacts(resumed_job.run_id, "samples")) == 2


def test_wandb_keeps_run_across_resume_and_groups_sweep(
    gan_train, no_evaluation, monkeypatch, tmp_path
):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    output = gan_train("-m seed=0,1 steps=2 wandb=true out=sweep", POINT_OVERRIDES).out
    assert "tracker" not in output
    gan_train("resume=sweep/0 steps=4")
    import wandb

    wandb.teardown()
    resumed_records = read_wandb_records("sweep/0")
    resumed_runs = [record.run for record in resumed_records if record.HasField("run")]
    other_runs = [record.run for record in read_wandb_records("sweep/1") if record.HasField("run")]
    (resumed_id,) = {run.run_id for run in resumed_runs}
    (other_id,) = {run.run_id for run in other_runs}
    assert resumed_id != other_id
    (group_name,) = {run.run_group for run in resumed_runs + other_runs}
    assert group_name.startswith("sweep-")
    history = [
        {item.key or item.nested_key[0]: item.value_json for item in record.history.item}
        for record in resumed_records
    ]
    assert [row["step"] for row in history if "d_loss" in row] == ["1", "2", "3", "4"]
    assert len(list(Path("sweep/0/wandb").rglob("*.png"))) == 2


def test_wandb_never_prompts_and_gets_no_machine_details(
    gan_train, no_evaluation, monkeypatch, tmp_path
):
    import wandb

    def fail_on_prompt(*args, **kwargs):
        raise AssertionError("W&B prompted for a login.")

    for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("USER", "private-user")
    monkeypatch.setattr(socket, "gethostname", lambda: "private-host")
    monkeypatch.setattr("wandb.errors.term.can_use_terminput", lambda: True)
    monkeypatch.setattr("wandb.errors.term._terminput", fail_on_prompt)
    output = gan_train("steps=2 wandb=true out=run", POINT_OVERRIDES).out
    wandb.teardown()
    assert "logged offline" in output
    assert "tracker" not in output

    records = read_wandb_records("run")
    assert any(record.HasField("history") for record in records)
    for private_text in ("private-host", "private-user", str(tmp_path), "requirements"):
        assert private_text not in str(records)
    (files_directory,) = Path("run/wandb").glob("offline-run-*/files")
    assert [path.name for path in files_directory.iterdir()] == ["media"]


def test_tensorboard_files_have_no_host_name_and_survive_resume(
    gan_train, no_evaluation, monkeypatch
):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setattr(socket, "gethostname", lambda: "private-host")
    gan_train("steps=2 tensorboard=true out=run", POINT_OVERRIDES)
    gan_train("resume=run steps=4")
    for path in Path("run/tensorboard").iterdir():
        assert b"private-host" not in path.name.encode() + path.read_bytes()
    events = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in events.Scalars("d_loss")] == [1, 2, 3, 4]


def test_plugin_tracker_receives_all_calls_with_redacted_paths(train_tiny):
    calls = []

    @gan_cli.register("tracker", "custom")
    class RecordingTracker(Tracker):
        def __init__(self, run):
            calls.append(run.config["data"]["path"])

        def scalars(self, step, values):
            calls.append((step, "d_loss" in values))

        def grid(self, step, image):
            calls.append((step, image.mode))

        def close(self, status):
            calls.append(status)

    write_images(Path("photos"), 4)
    train_tiny(
        "model=r1gan data=folder data.path=photos steps=2 trackers=[custom]", FREQUENT_LOGGING
    )
    assert calls == ["photos", (1, True), (2, "RGB"), (2, True), "done"]


@pytest.mark.parametrize("method_name", ["__init__", "scalars", "grid", "close"])
@pytest.mark.parametrize("hangs", [False, True])
def test_failing_tracker_does_not_stop_training(
    gan_train, no_evaluation, monkeypatch, method_name, hangs
):
    release_event = threading.Event()
    if hangs:
        monkeypatch.setattr("gan_cli.tracking.worker.CLOSE_TIMEOUT_SECONDS", 0.2)

    def simulate_failure(*args):
        if not hangs:
            raise ConnectionError("simulated failure")
        release_event.wait()

    tracker_class = type("FailingTracker", (Tracker,), {method_name: simulate_failure})
    gan_cli.register("tracker", "custom")(tracker_class)
    output = gan_train("steps=2 trackers=[custom] out=run", POINT_OVERRIDES).out
    release_event.set()
    assert output.count("The tracker custom failed") == 1
    assert read_result("run")["status"] == "done"
