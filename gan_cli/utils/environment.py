"""Detection of a torchrun launch from environment variables, without importing torch."""

import os


def is_under_torchrun() -> bool:
    """Return whether torchrun started this process as one of several ranks."""
    return "LOCAL_RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1
