"""Tests that truncated, edited or malicious files in a run directory cause no traceback."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
import torch

from gan_cli.cli import train
from gan_cli.reporting.run_page import write_run_page
from gan_cli.runs.directory import RunDirectory
from gan_cli.runs.records import parse_result
from gan_cli.training import reporter
from gan_cli.utils.errors import ErrorCode
from tests.helpers import TINY_OVERRIDES, run_command, split_args
from tests.runs.helpers import (
    create_run,
    list_logged_steps,
    load_last_checkpoint,
    patch_slow_outputs,
)

pytestmark = pytest.mark.usefixtures("fast_outputs")

TEXT_FILES = ["sweep.json", "0/result.json", "0/metrics.jsonl", "0/config.yaml"]
BINARY_FILES = [
    "0/checkpoints/best.pt",
    "0/checkpoints/step_0000004.pt",
    "0/samples/step_0000002.png",
]
REQUIRED_FILES = ["sweep.json", "0/config.yaml"]
FAILED_RESULT = {
    "status": "failed",
    "step": 1,
    "seconds": 0.5,
    "score": None,
    "best_score": None,
    "best_step": None,
    "measures": {"modes": 8},
    "judge": "patches",
}


def test_invalid_metrics_lines_are_skipped(gan_train):
    create_run(Path("run"), "steps=4 every.log=1")
    metrics_path = Path("run/metrics.jsonl")
    first_line, *other_lines = metrics_path.read_text().splitlines()
    invalid_lines = ["", '{"d_loss": 1}', "[]", '{"step": "3"}', '{"step": 2, "d_lo']
    lines = ["\ufeff" + first_line, *invalid_lines, *other_lines]
    metrics_path.write_bytes("\r\n".join(lines).encode())
    Path("run/result.json").write_text("[]")
    gan_train("resume=run steps=5")
    assert list_logged_steps("run") == [1, 2, 3, 4, 5]


def test_result_round_trips_without_added_keys():
    text = json.dumps(FAILED_RESULT)
    assert json.dumps(parse_result(text.encode()).to_dict()) == text


@pytest.mark.parametrize(
    "message, expected_code",
    [
        ("Out of memory. Lower batch_size.", ErrorCode.OUT_OF_MEMORY),
        ("d_loss became nan at step 6. Try a lower optim.lr.", ErrorCode.NON_FINITE),
        ("division by zero", ErrorCode.TRAINING_FAILED),
    ],
)
def test_error_code_is_inferred_for_old_results(message, expected_code):
    content = json.dumps(FAILED_RESULT | {"error": message}).encode()
    assert parse_result(content).error_code == expected_code


@pytest.fixture(scope="module")
def sweep_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("records") / "sweep"
    intervals = "every.log=1 every.sample=2 every.eval=2 every.checkpoint=2"
    with patch_slow_outputs():
        run_command(
            train, "-m seed=0 steps=4 device=cpu", TINY_OVERRIDES, intervals, [f"out={directory}"]
        )
    return directory


def mutate_json(value, rng):
    """Return `value` with one nested value replaced or removed."""
    if not (isinstance(value, dict | list) and value and rng.random() < 0.8):
        return rng.choice([None, [], {}, "text", -1, 1.5, True])
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.3:
        del value[key]
    else:
        value[key] = mutate_json(value[key], rng)
    return value


def truncate_file(path, rng):
    content = path.read_bytes()
    path.write_bytes(content[: rng.randrange(len(content))])


def mutate_file(path, rng):
    if path.suffix == ".jsonl":
        values = [json.loads(line) for line in path.read_bytes().splitlines()]
    elif path.suffix == ".yaml":
        values = [RunDirectory(path.parent).read_config()]
    else:
        values = [json.loads(path.read_bytes())]
    path.write_text("\n".join(json.dumps(mutate_json(value, rng)) for value in values))


@pytest.mark.parametrize("seed", range(3))
def test_resume_with_corrupt_file_succeeds_or_reports_error(sweep_directory, seed):
    reporter.write_run_page.side_effect = write_run_page  # it reads the corrupt files too
    rng = random.Random(seed)
    cases = [(truncate_file, name) for name in TEXT_FILES + BINARY_FILES]
    cases += [(mutate_file, name) for name in TEXT_FILES]
    for index, (corrupt_file, file_name) in enumerate(cases):
        directory = Path(shutil.copytree(sweep_directory, f"copy{index}"))
        corrupt_file(directory / file_name, rng)
        status = train.main(split_args(f"resume={directory} steps=5"))
        assert status == 0 or file_name in REQUIRED_FILES
        assert load_last_checkpoint(directory / "0").step in (4, 5)


class MkdirPayload:
    """An object whose unpickling creates the directory ./executed."""

    def __reduce__(self):
        return os.mkdir, ("executed",)


def test_opening_untrusted_run_executes_no_code(gan_train, gan_sample):
    create_run(Path("run"), "steps=1")
    shutil.copytree("run", "pickled")
    for path in Path("pickled/checkpoints").iterdir():
        torch.save({"format": 1, "config": MkdirPayload()}, path)
    gan_train("resume=pickled steps=2", status=2)
    gan_sample("run=pickled", status=2)
    with Path("run/config.yaml").open("a") as file:
        file.write("hydra: {callbacks: {a: {_target_: os.mkdir, path: executed}}}\n")
    gan_train("resume=run steps=2", status=2)
    gan_train("--config-dir run --config-name config", status=2)
    assert not Path("executed").exists()
