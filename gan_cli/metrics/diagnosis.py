"""Diagnosis of a run from its logged metrics, shared by the console and the HTML report.

All functions are pure, and this module does not import torch. A record is one line of
metrics.jsonl, and a scored record is one that contains "score".
"""

import enum
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gan_cli.metrics.score_history import NEAR_REAL_SCORE_RATIO, Record, ScoreHistory

# About 1% of novel samples are flagged as memorized, so the warning threshold is well above that.
MEMORIZATION_THRESHOLD = 0.1
# Pairs are memorized if their error is under this fraction of the held-out pairs' error.
MEMORIZED_ERROR_RATIO = 1 / 3
# Before this step, low diversity may only mean that training has just started.
WARMUP_STEPS = 1000
# Before this step, even a lack of any progress may only mean that.
MIN_PROGRESS_STEPS = 200
MIN_TREND_SCORE_COUNT = 3
# Samples of a single MNIST digit have a diversity of 0.1 to 0.5.
COLLAPSED_DIVERSITY = 0.55
HEALTHY_DIVERSITY = 0.75
CONSTANT_DIVERSITY = 0.01
ROUNDING_ERROR_DIVERSITY = 1e-4
# A point set has collapsed if it covers less than this fraction of the modes.
COLLAPSED_MODE_FRACTION = 0.75
# With fewer good samples, a point set is not near the real data, whatever its W1.
NEAR_REAL_GOOD_FRACTION = 0.8
# Translations are faithful below this `unfaithful`, for which unrelated images get 100.
MAX_FAITHFUL_MISMATCH = 25
# An unpaired translation ignores its input if at least this percentage lost their content.
IGNORED_INPUT_PERCENTAGE = 95
# A run has degraded if its last score exceeds this multiple of its best score.
DEGRADED_SCORE_RATIO = 3.0
# The same applies to this multiple, if the score stays above it or is no better than untrained.
SUSTAINED_DEGRADED_SCORE_RATIO = 1.5
# Scores on the scale from 0, the real data's, to 1, the untrained generator's.
GENERALIZED_FRACTION = 0.1
UNDERTRAINED_FRACTION = 0.6
UNTRAINED_FRACTION = 0.9
DIVERGED_FRACTION = 10.0

type Severity = Literal["good", "neutral", "bad"]
type Action = Literal["Sample", "Retry", "Continue"]


class DiagnosisCode(enum.Enum):
    """The states that a run can be diagnosed with."""

    FAILED = enum.auto()
    UNSCORED = enum.auto()
    MEMORIZING = enum.auto()
    COLLAPSED = enum.auto()
    DEGRADED = enum.auto()
    IGNORES_INPUT = enum.auto()
    NOT_LEARNING = enum.auto()
    LOW_DIVERSITY = enum.auto()
    WARMING_UP = enum.auto()
    UNDERTRAINED = enum.auto()
    NEAR_REAL = enum.auto()
    TREND_UNKNOWN = enum.auto()
    IMPROVING = enum.auto()
    PLATEAUED = enum.auto()


class _Summary(NamedTuple):
    """The fixed presentation of one diagnosis code."""

    title: str
    severity: Severity
    next_action: Action


_SUMMARIES = {
    DiagnosisCode.FAILED: _Summary("Training failed.", "bad", "Retry"),
    DiagnosisCode.UNSCORED: _Summary("The run has no score yet.", "neutral", "Continue"),
    DiagnosisCode.MEMORIZING: _Summary("The generator is memorizing its data.", "bad", "Sample"),
    DiagnosisCode.COLLAPSED: _Summary("The generator has collapsed.", "bad", "Retry"),
    DiagnosisCode.DEGRADED: _Summary("The score has degraded.", "bad", "Retry"),
    DiagnosisCode.IGNORES_INPUT: _Summary("The generator ignores its input.", "bad", "Retry"),
    DiagnosisCode.NOT_LEARNING: _Summary("The generator is not learning.", "bad", "Retry"),
    DiagnosisCode.LOW_DIVERSITY: _Summary("The samples lack diversity.", "bad", "Continue"),
    DiagnosisCode.WARMING_UP: _Summary("Training is at an early stage.", "neutral", "Continue"),
    DiagnosisCode.UNDERTRAINED: _Summary("The generator is undertrained.", "bad", "Continue"),
    DiagnosisCode.NEAR_REAL: _Summary("The samples are close to the real data.", "good", "Sample"),
    DiagnosisCode.TREND_UNKNOWN: _Summary("The generator is learning.", "neutral", "Continue"),
    DiagnosisCode.IMPROVING: _Summary("The score is still improving.", "neutral", "Continue"),
    DiagnosisCode.PLATEAUED: _Summary("The score has plateaued.", "neutral", "Sample"),
}


@dataclass(frozen=True)
class Diagnosis:
    """The state of a run, and an explanation that gives the evidence and the advice."""

    code: DiagnosisCode
    explanation: str = ""

    @property
    def title(self) -> str:
        """A one-sentence summary of the state."""
        return _SUMMARIES[self.code].title

    @property
    def severity(self) -> Severity:
        """The CSS class with which the report highlights the diagnosis."""
        return _SUMMARIES[self.code].severity

    @property
    def next_action(self) -> Action:
        """The name of the suggested command that is listed first."""
        return _SUMMARIES[self.code].next_action


def is_memorizing(metrics: Mapping[str, Any]) -> bool:
    """Return whether the memorization rate, `metrics["copies"]`, exceeds the warning threshold."""
    return (metrics.get("copies") or 0) > MEMORIZATION_THRESHOLD


def format_baselines(result: Mapping[str, Any]) -> str:
    """Return a sentence with the baseline scores in `result`, or "" if it has none."""
    if "real_score" not in result:
        return ""
    sentence = f"The real data scores {result['real_score']:.3g}"
    if result.get("untrained_score") is not None:
        sentence += f", and an untrained generator {result['untrained_score']:.3g}"
    return f"{sentence}."


def get_new_warning(scored_records: Sequence[Record], judge: str = "patches") -> str | None:
    """Return the explanation of a problem that first appears in the last record, if there is one.

    A problem that the previous record already had returns None, so that it is logged only once.
    """
    current = _detect_warning(scored_records, judge)
    previous = _detect_warning(scored_records[:-1], judge)
    if current is None or (previous is not None and previous.code is current.code):
        return None
    return current.explanation


def diagnose_run(result: Mapping[str, Any], records: Sequence[Record], judge: str) -> Diagnosis:
    """Return the diagnosis of a run.

    Args:
        result: The content of result.json, or an empty mapping if the run has none.
        records: All records of metrics.jsonl, in step order.
        judge: The feature extractor behind the score, as named by the `judge` config key.
    """
    if result.get("status") == "failed":
        return Diagnosis(DiagnosisCode.FAILED, result.get("error", ""))
    scored_records = [record for record in records if "score" in record]
    if not scored_records:
        return Diagnosis(DiagnosisCode.UNSCORED)
    history = ScoreHistory(scored_records, result)
    return (
        _detect_memorization(history)
        or _detect_overfitted_pairs(history)
        or _detect_collapse(history, judge)
        or _detect_missing_modes(history)
        or _detect_degradation(history)
        or _detect_ignored_input(history)
        or _detect_no_progress(history)
        or _detect_low_diversity(history, judge)
        or _compare_with_baselines(history)
        or _diagnose_trend(history)
    )


def _detect_warning(scored_records: Sequence[Record], judge: str) -> Diagnosis | None:
    """Return the most serious problem at the last record that merits a warning during training."""
    # Point sets serve to demonstrate failure modes, so they get no warning.
    if not scored_records or "good" in scored_records[-1]:
        return None
    history = ScoreHistory(scored_records, {})
    diagnosis = (
        _detect_memorization(history)
        or _detect_collapse(history, judge)
        or _detect_degradation(history)
        or _detect_ignored_input(history)
        or _detect_low_diversity(history, judge)
    )
    return None if diagnosis and diagnosis.code is DiagnosisCode.WARMING_UP else diagnosis


def _is_paired(record: Record) -> bool:
    """Return whether `record` is from a paired translation."""
    return "error_ratio" in record


def _is_faithful(history: ScoreHistory) -> bool:
    """Return whether the last held-out translations match their targets or inputs."""
    if "unfaithful" in history.last:
        return history.last["unfaithful"] < MAX_FAITHFUL_MISMATCH
    return history.compute_remaining_fraction(history.last) < GENERALIZED_FRACTION


def _has_stalled(history: ScoreHistory, name: str, min_steps: int) -> bool:
    """Return whether `name` is not falling, after enough steps and scores to expect that."""
    has_evidence = len(history.records) >= MIN_TREND_SCORE_COUNT
    return has_evidence and history.last["step"] >= min_steps and not history.is_falling(name)


def _detect_memorization(history: ScoreHistory) -> Diagnosis | None:
    """Diagnose a memorization rate above the warning threshold."""
    record = history.last
    if not is_memorizing(record):
        return None
    return Diagnosis(
        DiagnosisCode.MEMORIZING,
        f"At step {record['step']}, {record['copies']:.0%} of the samples are copies of training "
        "samples. Memorization improves the score, so best.pt keeps the best step without it, if "
        "there was one. Try more data, a shorter run, or init= from a run on a large dataset.",
    )


def _detect_overfitted_pairs(history: ScoreHistory) -> Diagnosis | None:
    """Return a diagnosis if `error_ratio` shows overfitting to the training pairs, or None."""
    error_ratio = history.last.get("error_ratio", 1)
    if error_ratio >= MEMORIZED_ERROR_RATIO or _is_faithful(history):
        return None
    return Diagnosis(
        DiagnosisCode.MEMORIZING,
        f"The error on training pairs is only {error_ratio:.0%} of that on held-out pairs. Try "
        "more pairs or data.jitter=true, and check that each input determines its target.",
    )


def _detect_collapse(history: ScoreHistory, judge: str) -> Diagnosis | None:
    """Diagnose diversity that has dropped."""
    if "variety" not in history.last:
        return None
    diversity = history.last["variety"]
    peak_diversity = history.find_peak("variety")
    if _is_paired(history.last):
        # Noisy early outputs vary more than accurate ones, so only a drop to near 0 counts.
        has_dropped = diversity < CONSTANT_DIVERSITY and peak_diversity > 10 * CONSTANT_DIVERSITY
    elif judge == "dinov2":
        # Undertrained samples all have similar DINOv2 features, so only a relative drop counts.
        has_dropped = diversity < COLLAPSED_DIVERSITY * peak_diversity
    else:
        has_dropped = diversity < COLLAPSED_DIVERSITY and peak_diversity > HEALTHY_DIVERSITY
    if not has_dropped or history.last is history.best:
        return None
    return Diagnosis(
        DiagnosisCode.COLLAPSED,
        f"Diversity has collapsed at step {history.last['step']}, to {diversity:.0%} of the real "
        "data's. Try a lower optim.lr, a higher penalty.weight or, in a new run, penalty=r1_r2.",
    )


def _detect_missing_modes(history: ScoreHistory) -> Diagnosis | None:
    """Diagnose a point set that misses modes, and whose W1 shows that it is not finding them.

    A generator whose modes are only blurred has a W1 near the real data's.
    """
    record = history.last
    if "modes" not in record or record.get("real_modes") == 1:
        return None
    if record.get("w1", record["score"]) <= NEAR_REAL_SCORE_RATIO * history.real_score:
        return None
    peak_count = history.find_peak("modes")
    misses_modes = record["modes"] < COLLAPSED_MODE_FRACTION * record.get("real_modes", 0)
    if record["modes"] < COLLAPSED_MODE_FRACTION * peak_count and not history.is_falling("w1"):
        evidence = f"The covered modes have dropped from {peak_count:g} to {record['modes']:g}"
    elif misses_modes and _has_stalled(history, "w1", MIN_PROGRESS_STEPS):
        evidence = f"It covers {record['modes']:g} of {record['real_modes']:g} modes"
    else:
        return None
    return Diagnosis(
        DiagnosisCode.COLLAPSED,
        f"{evidence}, and W1 is not falling. Try a lower optim.lr or, in a new run, model=r1gan.",
    )


def _detect_degradation(history: ScoreHistory) -> Diagnosis | None:
    """Diagnose a score that has risen far above the best score."""
    last = history.last
    best = history.best
    _, recent_scores = history.split_values("score")
    rise_threshold = SUSTAINED_DEGRADED_SCORE_RATIO * best["score"]
    has_stayed_high = len(recent_scores) > 1 and min(recent_scores) > rise_threshold
    has_lost_progress = (
        last["score"] > rise_threshold
        and history.compute_remaining_fraction(last) > UNDERTRAINED_FRACTION
    )
    has_jumped = last["score"] > DEGRADED_SCORE_RATIO * best["score"]
    if history.is_near_real or not (has_jumped or has_stayed_high or has_lost_progress):
        return None
    return Diagnosis(
        DiagnosisCode.DEGRADED,
        f"The score at step {last['step']}, {last['score']:.3g}, is far worse than the best, "
        f"{best['score']:.3g} at step {best['step']}. best.pt keeps the best weights. Try a lower "
        "optim.lr or, on a small set of images, augment=diffaugment.",
    )


def _detect_ignored_input(history: ScoreHistory) -> Diagnosis | None:
    """Diagnose unpaired translations that have lost their inputs' content at the last scores."""
    records = history.records[-MIN_TREND_SCORE_COUNT:]
    is_unpaired = "round_trip" in history.last
    if not is_unpaired or history.last["step"] < MIN_PROGRESS_STEPS:
        return None
    if any(record.get("unfaithful", 0) < IGNORED_INPUT_PERCENTAGE for record in records):
        return None
    return Diagnosis(
        DiagnosisCode.IGNORES_INPUT,
        f"{history.last['unfaithful']:.0f}% of the translations have lost their input's outlines. "
        "Try a lower optim.lr, or a higher model.cycle or model.reconstruction.",
    )


def _detect_no_progress(history: ScoreHistory) -> Diagnosis | None:
    """Diagnose a generator that is constant or no better than untrained, and is not improving."""
    last = history.last
    remaining_fraction = history.compute_remaining_fraction(last)
    diversity = last.get("variety", 1)
    is_diversifying = diversity > ROUNDING_ERROR_DIVERSITY and history.is_rising("variety")
    if remaining_fraction > DIVERGED_FRACTION:
        evidence = "The score is far worse than an untrained generator's"
    elif not _has_stalled(history, "score", MIN_PROGRESS_STEPS) or history.is_near_real:
        return None
    elif diversity < CONSTANT_DIVERSITY and not is_diversifying:
        evidence = f"After {last['step']} steps, the samples are all but identical"
    elif remaining_fraction > UNTRAINED_FRACTION:
        evidence = f"After {last['step']} steps, the score is still an untrained generator's"
    else:
        return None
    return Diagnosis(
        DiagnosisCode.NOT_LEARNING,
        f"{evidence}, so more steps are unlikely to help. Check the learning rates, the weight "
        "decay and the loss, or start from the defaults.",
    )


def _detect_low_diversity(history: ScoreHistory, judge: str) -> Diagnosis | None:
    """Diagnose diversity that has not yet risen, where its absolute value is meaningful."""
    step = history.last["step"]
    diversity = history.last.get("variety", 1)
    if judge == "dinov2" or _is_paired(history.last) or diversity >= COLLAPSED_DIVERSITY:
        return None
    evidence = f"At step {step}, the samples have {diversity:.0%} of the real data's diversity"
    if step < WARMUP_STEPS:
        return Diagnosis(
            DiagnosisCode.WARMING_UP,
            f"{evidence}. That is normal this early: a generator first learns the mean sample.",
        )
    if _has_stalled(history, "score", WARMUP_STEPS) and not history.is_rising("variety"):
        return Diagnosis(
            DiagnosisCode.COLLAPSED,
            f"{evidence}, and neither that nor the score is improving. Try a lower optim.lr or, "
            "in a new run, penalty=r1_r2.",
        )
    return Diagnosis(
        DiagnosisCode.LOW_DIVERSITY,
        f"{evidence}. Slow configurations, such as the original papers', can need thousands of "
        "steps to raise it. If it stays low, the generator has collapsed: try penalty=r1_r2.",
    )


def _compare_with_baselines(history: ScoreHistory) -> Diagnosis | None:
    """Diagnose a score that is near the real data's or the untrained generator's."""
    last = history.last
    has_all_modes = last.get("modes", 0) >= last.get("real_modes", history.find_peak("modes"))
    is_sharp = last.get("good", 1) >= NEAR_REAL_GOOD_FRACTION
    # The real data's score is high if it has few samples, and an early generator can be within it.
    untrained_score = history.result.get("untrained_score", math.inf)
    has_learned = last["score"] < UNDERTRAINED_FRACTION * untrained_score
    is_faithful = "unfaithful" not in last or _is_faithful(history)
    if history.is_near_real and all((has_all_modes, is_sharp, has_learned, is_faithful)):
        return Diagnosis(
            DiagnosisCode.NEAR_REAL,
            "The score cannot resolve much further improvement, so inspect the samples.",
        )
    is_undertrained = history.compute_remaining_fraction(last) > UNDERTRAINED_FRACTION
    if is_undertrained and not _has_stalled(history, "score", WARMUP_STEPS):
        return Diagnosis(
            DiagnosisCode.UNDERTRAINED,
            "The score is little better than an untrained generator's. Train for more steps.",
        )
    return None


def _diagnose_trend(history: ScoreHistory) -> Diagnosis:
    """Compare the scores in the last third of the run with the best score before it."""
    earlier_scores, recent_scores = history.split_values("score")
    if len(history.records) < MIN_TREND_SCORE_COUNT or not earlier_scores:
        return Diagnosis(
            DiagnosisCode.TREND_UNKNOWN,
            "There are too few scores to tell whether it is still improving.",
        )
    if history.is_falling("score"):
        return Diagnosis(
            DiagnosisCode.IMPROVING,
            f"In the last third of the run, the best score fell from {min(earlier_scores):.3g} to "
            f"{min(recent_scores):.3g}. Continue training.",
        )
    if history.last["step"] < MIN_PROGRESS_STEPS:
        return Diagnosis(
            DiagnosisCode.WARMING_UP, "There have been too few steps to tell a plateau."
        )
    return Diagnosis(
        DiagnosisCode.PLATEAUED,
        f"The best score before the last third of the run was {min(earlier_scores):.3g}, and the "
        f"last is {recent_scores[-1]:.3g}. More steps will add little. Try a wider network or more "
        "data.",
    )
