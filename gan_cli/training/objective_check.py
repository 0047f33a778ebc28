"""The check that a sweep's job logs the objective, before it trains for its whole duration."""

from gan_cli.metrics.descriptions import CLASS_IOU_PREFIX, get_metric_description
from gan_cli.runs.records import MetricsRecord, RunResult
from gan_cli.training.validator import Validator
from gan_cli.utils.errors import ErrorCode, UserError, suggest_names

CHECK_STEP_COUNT = 32  # a plug-in's phase, such as a lazy regularizer, may skip some steps
# These exist for every run, or only at some evaluations.
UNCHECKED_NAMES = frozenset({*RunResult.model_fields, "lr_factor", "rung", "kl", "reverse_kl"})


class ObjectiveCheck:
    """Looks for the metric `name` in the first steps. A `name` of None disables the check."""

    def __init__(self, name: str | None, validator: Validator, initial_step: int) -> None:
        is_checked = name and name not in UNCHECKED_NAMES and not name.startswith(CLASS_IOU_PREFIX)
        self._missing_name = name if is_checked else None
        self._validator = validator
        self._last_step = initial_step + CHECK_STEP_COUNT
        self._seen_names: set[str] = set()

    def check_record(self, record: MetricsRecord, progress: float) -> None:
        """Raise UserError if no `record` has had the metric after CHECK_STEP_COUNT steps.

        A shorter run is checked at `progress` 1. A built-in metric triggers one evaluation first.
        """
        name = self._missing_name
        if name is None:
            return
        self._seen_names.update(record)
        if name not in self._seen_names:
            if record["step"] < self._last_step and progress < 1:
                return
            # Only a built-in metric can come from an evaluation.
            if "score" not in self._seen_names and get_metric_description(name).explanation:
                self._seen_names.update(self._validator.evaluate())
        if name not in self._seen_names:
            suggestion = suggest_names(name, self._seen_names | {"score"})
            raise UserError(
                f"The objective {name} is not logged. {suggestion}", ErrorCode.OBJECTIVE_NOT_LOGGED
            )
        self._missing_name = None
