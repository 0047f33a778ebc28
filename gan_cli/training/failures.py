"""The errors with which a run fails: divergence, insufficient memory and failed writes."""

import contextlib
from collections.abc import Iterator

from gan_cli.utils import memory_errors
from gan_cli.utils.errors import ErrorCode, TrainingError


def create_non_finite_error(problem: str, step: int) -> TrainingError:
    """Return the error for a NaN or infinite value at `step`. `problem` is its opening clause."""
    return TrainingError(
        f"{problem} at step {step}. Try a lower optim.lr or precision=fp32 or, in a new run, "
        "penalty=r1_r2.",
        ErrorCode.NON_FINITE,
    )


def translate_memory_errors() -> contextlib.AbstractContextManager[None]:
    """Turn an allocation failure into a TrainingError that names the keys to lower."""
    return memory_errors.translate_memory_errors(
        "Lower batch_size, or keep it and raise accumulate. If that is not enough, lower "
        "net.width or data.size."
    )


@contextlib.contextmanager
def translate_write_errors(resume_command: str) -> Iterator[None]:
    """Turn an OSError into a TrainingError that suggests `resume_command`."""
    try:
        yield
    except OSError as error:
        raise TrainingError(
            f"The run directory cannot be written: {error.strerror}. Earlier checkpoints are "
            f"intact. After fixing the cause, run: {resume_command}",
            ErrorCode.WRITE_FAILED,
        ) from None
