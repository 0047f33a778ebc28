"""Recognition of allocation failures on any device, and their translation into a message."""

import contextlib
import errno
from collections.abc import Iterator

from gan_cli.utils.errors import ErrorCode, TrainingError

# Except for its CUDA allocator, torch raises a plain RuntimeError that only its text identifies.
OUT_OF_MEMORY_PATTERNS = (
    "out of memory",  # CUDA and MPS
    "can't allocate memory",  # the CPU allocator
    "not enough memory",  # the CPU allocator on Windows
    "cannot allocate memory",  # mmap
    "bad_alloc",
    "invalid buffer size",  # MPS
    "_alloc_failed",  # cuBLAS, cuSOLVER, cuFFT and cuDNN 8
    "_allocation_failed",  # cuDNN 9
    "cublas_status_not_initialized when calling `cublascreate",  # no memory for the handle
)
DEFAULT_ADVICE = (
    "Request fewer or smaller samples, stop other programs that use this memory or, if the device "
    "is a GPU, use device=cpu."
)


def is_out_of_memory_error(error: BaseException | None) -> bool:
    """Return whether `error` is an allocation failure, or a RuntimeError that one has caused."""
    if isinstance(error, MemoryError):
        return True
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if not isinstance(error, RuntimeError):
        return False
    message = str(error).lower()
    has_pattern = any(pattern in message for pattern in OUT_OF_MEMORY_PATTERNS)
    # Ending a CUDA graph capture that has failed raises a second error.
    return has_pattern or is_out_of_memory_error(error.__context__)


@contextlib.contextmanager
def translate_memory_errors(advice: str = DEFAULT_ADVICE) -> Iterator[None]:
    """Turn an allocation failure into a TrainingError with `advice`. It is also a decorator."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory_error(error):
            raise
        raise TrainingError(f"Out of memory. {advice}", ErrorCode.OUT_OF_MEMORY) from error
