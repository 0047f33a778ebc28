"""Schemas and parsers for result.json, changes.json, .view.json and metrics.jsonl.

Users edit these files and crashes truncate them, so the parsers skip invalid content.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from gan_cli.runs.migrations import migrate_result
from gan_cli.utils.files import try_parse_json

RunStatus = Literal["running", "done", "interrupted", "failed", "pruned"]
MetricsRecord = dict[str, Any]  # one line of metrics.jsonl: "step" and the values logged at it

# The metrics of the last evaluation that result.json repeats and a sweep's tables show.
SUMMARY_METRICS = (
    "w1_floor",
    "modes",
    "good",
    "js",
    "kl",
    "reverse_kl",
    "push",
    "copies",
    "mean_iou",
    "mean_error",
)


class _JsonRecord(BaseModel):
    """A JSON object in a run directory. Each field has the name of its stored key."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)


class RunResult(_JsonRecord):
    """The content of result.json: the run's status and scores as of `step`."""

    status: RunStatus
    step: int
    seconds: float  # the training time
    epochs: float | None = None  # only if the duration was given in epochs
    score: float | None
    best_score: float | None
    best_step: int | None
    real_score: float | None = None  # the real-data baseline
    untrained_score: float | None = None
    measures: dict[str, int | float]  # the logged SUMMARY_METRICS and IoUs of classes
    judge: str  # identifies the scorer; runs are ranked together only if it is equal
    error: str | None = None
    error_code: str | None = None  # a value of ErrorCode

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object to store, which omits the optional fields that are None."""
        return self.model_dump(exclude_defaults=True)


class ConfigChange(_JsonRecord):
    """An entry of changes.json: a config value that changed when the run resumed at `step`."""

    step: int
    key: str
    before: Any
    after: Any


class ReportView(_JsonRecord):
    """The content of .view.json, from which any command can rewrite the report without the data."""

    uses: dict[Literal["Sample", "Export"], list[str]] = {}  # arguments of suggested commands
    pixelated: bool = True  # whether sample grids are enlarged without interpolation
    numbers: list[list[str]] = []  # for each row of a sample grid, the indices of its samples
    sweep: str = ""  # the name of the run's sweep, if it has one
    label: str = ""  # the overrides that distinguish the run within that sweep
    depth: int = 1  # the number of directory levels between the sweep and the run


def parse_result(content: bytes) -> RunResult | None:
    """Return the result in `content`, the bytes of result.json, or None if they are invalid."""
    stored = try_parse_json(content)
    if not isinstance(stored, dict):
        return None
    return _try_validate(RunResult, migrate_result(stored))


def parse_view(content: bytes) -> ReportView:
    """Return the view in `content`, the bytes of .view.json, or the defaults if invalid."""
    return _try_validate(ReportView, try_parse_json(content)) or ReportView()


def parse_changes(content: bytes) -> list[ConfigChange]:
    """Return the valid entries of changes.json."""
    entries = try_parse_json(content)
    if not isinstance(entries, list):
        return []
    changes = (_try_validate(ConfigChange, entry) for entry in entries)
    return [change for change in changes if change is not None]


def parse_metrics(content: bytes) -> list[MetricsRecord]:
    """Return the numeric values of each line of metrics.jsonl that has a step, sorted by step."""
    records = []
    for line in content.splitlines():
        stored = try_parse_json(line)
        # Exact type checks exclude bool, which is a subclass of int.
        if isinstance(stored, dict) and type(stored.get("step")) is int:
            records.append(
                {name: value for name, value in stored.items() if type(value) in (int, float)}
            )
    return sorted(records, key=lambda record: record["step"])


def _try_validate[RecordT: _JsonRecord](schema: type[RecordT], value: Any) -> RecordT | None:
    try:
        return schema.model_validate(value)
    except ValidationError:
        return None
