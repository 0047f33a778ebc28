"""Tests of the diagnosis of a run from its logged metrics."""

import json
from pathlib import Path

import pytest

from gan_cli.metrics.diagnosis import Diagnosis, DiagnosisCode, diagnose_run, get_new_warning

FINISHED_RESULT = {"status": "done", "real_score": 1, "untrained_score": 100}

# The diagnoses that are true of each outcome. A generator that diverges can also collapse.
EXPECTED_CODES = {
    "healthy": {"NEAR_REAL", "IMPROVING", "PLATEAUED"},
    "short": {"WARMING_UP", "UNDERTRAINED", "IMPROVING"},
    "smear": {"IMPROVING", "PLATEAUED"},
    "diverged": {"DEGRADED", "COLLAPSED"},
    "collapsed": {"COLLAPSED", "IGNORES_INPUT"},
    "constant": {"NOT_LEARNING", "COLLAPSED"},
    "identity": {"NOT_LEARNING"},
    "ignores_input": {"IGNORES_INPUT"},
    "memorizing": {"MEMORIZING"},
}


def load_real_runs():
    """Return the runs that benchmarks/diagnosis_runs.py stored, by name."""
    runs = {}
    for line in Path(__file__).with_name("diagnosis_runs.jsonl").read_text().splitlines():
        run = json.loads(line)
        rows = zip(*run["metrics"].values(), strict=True)
        run["records"] = [dict(zip(run["metrics"], row, strict=True)) for row in rows]
        runs[run["name"]] = run
    return runs


REAL_RUNS = load_real_runs()


@pytest.mark.parametrize("name", REAL_RUNS)
def test_real_run_is_diagnosed_with_its_outcome(name):
    run = REAL_RUNS[name]
    diagnosis = diagnose_run(run["result"], run["records"], "patches")
    assert diagnosis.code.name in EXPECTED_CODES[run["outcome"]]


@pytest.mark.parametrize("name", [name for name in REAL_RUNS if name.endswith("healthy")])
def test_healthy_run_has_no_false_alarm_at_any_step(name):
    run = REAL_RUNS[name]
    for count in range(1, len(run["records"]) + 1):
        records = run["records"][:count]
        assert diagnose_run(run["result"], records, "patches").next_action != "Retry"
        assert get_new_warning(records) is None


@pytest.mark.parametrize(
    "scores, real_score, untrained_score",
    [([0.3, 0.077, 900, 16_600], 0.04, 0.8), ([150, 86, 200, 356], 20, 400)],
)
def test_diverged_run_without_diversity_is_not_told_to_continue(
    scores, real_score, untrained_score
):
    records = [{"step": 500 * index, "score": score} for index, score in enumerate(scores, 1)]
    result = {"real_score": real_score, "untrained_score": untrained_score}
    assert diagnose_run(result, records, "patches").code is DiagnosisCode.DEGRADED


def test_collapsed_ring_is_never_told_to_continue():
    run = REAL_RUNS["points/original_gan"]
    # A run in format 2 has W1 as its score, and no count of the real modes.
    stored_records = [
        {"step": record["step"], "score": record["w1"], "modes": record["modes"]}
        for record in run["records"]
    ]
    stored_result = run["result"] | {"untrained_score": 2.0}
    for count in range(3, len(stored_records) + 1):
        diagnosis = diagnose_run(run["result"], run["records"][:count], "patches")
        assert diagnosis.code is DiagnosisCode.COLLAPSED
    assert diagnose_run(stored_result, stored_records, "patches").next_action == "Retry"


def test_ring_with_low_w1_and_few_good_samples_is_not_near_real():
    records = [{"step": 300, "score": 0.2, "w1": 0.2, "modes": 1, "good": 0.12}]
    result = {"real_score": 0.126, "untrained_score": 2.0}
    assert diagnose_run(result, records, "patches").code is DiagnosisCode.TREND_UNKNOWN


def create_records(scores, diversities, interval=100):
    return [
        {"step": interval * (index + 1), "score": score, "variety": diversity}
        for index, (score, diversity) in enumerate(zip(scores, diversities, strict=True))
    ]


@pytest.mark.parametrize(
    "scores, diversities, expected_code, expected_action",
    [
        ([], [], DiagnosisCode.UNSCORED, "Continue"),
        ([20], [1], DiagnosisCode.TREND_UNKNOWN, "Continue"),
        ([95, 90, 80], [1, 1, 1], DiagnosisCode.UNDERTRAINED, "Continue"),
        ([40, 20, 10], [1, 1, 1], DiagnosisCode.IMPROVING, "Continue"),
        ([20, 10, 10], [1, 1, 1], DiagnosisCode.PLATEAUED, "Sample"),
        ([20, 10, 1.5], [1, 1, 1], DiagnosisCode.NEAR_REAL, "Sample"),
        ([20, 10, 20], [1, 1, 0.1], DiagnosisCode.COLLAPSED, "Retry"),
        ([20, 10, 40], [1, 1, 1], DiagnosisCode.DEGRADED, "Retry"),
        ([90], [0.0001], DiagnosisCode.WARMING_UP, "Continue"),
        ([90, 70, 50], [0.1, 0.2, 0.3], DiagnosisCode.LOW_DIVERSITY, "Continue"),
        ([50, 50, 50], [0.3] * 3, DiagnosisCode.COLLAPSED, "Retry"),
        ([90, 90, 90], [0.0001] * 3, DiagnosisCode.NOT_LEARNING, "Retry"),
        ([70, 70, 70], [1, 1, 1], DiagnosisCode.PLATEAUED, "Sample"),
        ([60, 45, 40, 35, 20, 45], [1] * 6, DiagnosisCode.PLATEAUED, "Sample"),
        ([40, 20, 25, 30, 35, 40], [1] * 6, DiagnosisCode.DEGRADED, "Retry"),
    ],
)
def test_diagnosis_follows_score_and_diversity(scores, diversities, expected_code, expected_action):
    records = create_records(scores, diversities, interval=500)
    diagnosis = diagnose_run(FINISHED_RESULT, records, "patches")
    assert diagnosis.code is expected_code
    assert diagnosis.next_action == expected_action


def test_failed_run_is_explained_by_its_error():
    diagnosis = diagnose_run({"status": "failed", "error": "d_loss is nan"}, [], "patches")
    assert diagnosis == Diagnosis(DiagnosisCode.FAILED, "d_loss is nan")


def test_dropped_modes_are_diagnosed_as_collapse():
    records = [{"step": 100, "score": 5, "modes": 8}, {"step": 200, "score": 5, "modes": 5}]
    assert diagnose_run(FINISHED_RESULT, records, "patches").code is DiagnosisCode.COLLAPSED


def test_every_code_has_distinct_title():
    assert len({Diagnosis(code).title for code in DiagnosisCode}) == len(DiagnosisCode)


def test_warning_is_not_repeated():
    assert get_new_warning(create_records([90, 50], [0.1, 0.2])) is None
    assert "far worse" in get_new_warning(create_records([2, 9], [1, 1]))
    assert get_new_warning(create_records([2, 9, 10], [1, 1, 1])) is None


def test_dinov2_diversity_warns_only_after_drop():
    assert get_new_warning(create_records([30] * 10, [0.4] * 10), "dinov2") is None
    assert "collapsed" in get_new_warning(create_records([30, 40], [0.5, 0.2]), "dinov2")
