"""The exceptions that end a command with a message instead of a traceback."""

import difflib
import enum
import importlib.util
from collections.abc import Iterable

MIN_SUGGESTION_SIMILARITY = 0.75  # the fraction of matching characters
MAX_LISTED_CHOICES = 20


class ErrorCode(enum.StrEnum):
    """The cause of an error, for code that has to react to it. result.json stores the value."""

    INVALID_INPUT = "invalid_input"
    TRAINING_FAILED = "training_failed"
    OUT_OF_MEMORY = "out_of_memory"
    NON_FINITE = "non_finite"
    OBJECTIVE_NOT_LOGGED = "objective_not_logged"
    READ_FAILED = "read_failed"
    WRITE_FAILED = "write_failed"
    DIRECTORY_LOST = "directory_lost"
    PROCESS_LOST = "process_lost"


class GanError(Exception):
    """An anticipated error. Its message is for the user, and its `code` is for program logic."""

    code: ErrorCode

    def __init__(self, message: str, code: ErrorCode | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code


class UserError(GanError):
    """Invalid input that the user can correct. The message names the cause and the fix."""

    code = ErrorCode.INVALID_INPUT


class TrainingError(GanError):
    """A failure that stops a run after training has started."""

    code = ErrorCode.TRAINING_FAILED


class DirectoryLostError(TrainingError):
    """The run directory was moved, deleted or replaced after this process locked it."""

    code = ErrorCode.DIRECTORY_LOST


class Interrupted(BaseException):
    """A signal requested that the program stop."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def find_similar_names(name: str, valid_names: Iterable[str]) -> list[str]:
    """Return the `valid_names` with the last segment of `name`, or else the closest one, or []."""
    name = name.lower()
    candidates = sorted(valid_names)
    last_segment = name.rpartition(".")[2]
    if matches := [other for other in candidates if other.rpartition(".")[2] == last_segment]:
        return matches
    candidates.sort(key=lambda other: _compute_key_similarity(name, other))
    if candidates and _compute_key_similarity(name, candidates[-1]) >= MIN_SUGGESTION_SIMILARITY:
        return [candidates[-1]]
    return []


def suggest_names(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the `valid_names` similar to `name`.

    If none is similar, the sentence lists up to MAX_LISTED_CHOICES names, or else refers to --help.
    """
    candidates = sorted(valid_names)
    if matches := find_similar_names(name, candidates):
        return f"Did you mean {' or '.join(matches)}?"
    if 0 < len(candidates) <= MAX_LISTED_CHOICES:
        return f"Choose from: {', '.join(candidates)}."
    return "See --help."


def _compute_key_similarity(key: str, other_key: str) -> float:
    """Return the similarity of `key` and `other_key`, from 0 to 1.

    Keys of equal depth get that of their least similar segments, so a shared prefix does not count.
    """
    other_key = other_key.lower()
    if key.count(".") != other_key.count("."):
        return _compute_similarity(key, other_key)
    return min(map(_compute_similarity, key.split("."), other_key.split(".")))


def _compute_similarity(text: str, other_text: str) -> float:
    similarity = difflib.SequenceMatcher(None, text, other_text).ratio()
    if sorted(text) == sorted(other_text):  # difflib underrates transpositions such as "rl"
        return max(similarity, 0.9)
    return similarity


def require_extra(extra: str, module: str) -> None:
    """Raise UserError with the install command of `extra` if `module` is not installed."""
    if importlib.util.find_spec(module) is None:
        raise UserError(
            f'This needs the "{extra}" extra. In the gan-train directory, run: '
            f'pip install ".[{extra}]"'
        )
