"""The retention policy for sample grids, generator snapshots and metrics records."""


def select_evenly_spaced(steps: list[int], max_count: int) -> set[int]:
    """Return at most `max_count` of the sorted `steps`, evenly spaced and including the last.

    The steps are divided into buckets whose width is a power of two, and the first step of each
    bucket is selected. Buckets only ever merge as a run grows, so the selection does not depend on
    how often this function was applied before, or on where the run was interrupted.
    """
    if max_count == 0 or not steps:
        return set()
    if max_count == 1:
        return {steps[-1]}
    if steps[0] == 0:  # the untrained generator
        return {0, *select_evenly_spaced(steps[1:], max_count - 1)}
    bucket_width = 1
    while steps[-1] > bucket_width * (max_count - 1):
        bucket_width *= 2
    first_step_by_bucket = {(step - 1) // bucket_width: step for step in reversed(steps)}
    return {*first_step_by_bucket.values(), steps[-1]}
