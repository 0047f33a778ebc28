"""The directory names of a sweep and of its jobs, whose patterns may contain interpolations."""

import re
from pathlib import PureWindowsPath

from gan_cli.config.compose import Composer
from gan_cli.config.interpolation import has_interpolation
from gan_cli.config.overrides import Overrides, OverrideValues
from gan_cli.utils.errors import UserError

RESERVED_NAMES = ("sweep.json", "summary.csv", "report.html", "eval")
PATH_SEPARATOR_PATTERN = re.compile(r"/(?![^{]*\})")  # a slash outside any ${...}


def split_output_pattern(
    composer: Composer,
    overrides: Overrides,
    *,
    output_pattern: str | None,
    subdirectory_pattern: str | None,
) -> tuple[str | None, str | None]:
    """Return the sweep directory, and the pattern of the job directories inside it.

    The sweep directory consists of the leading segments of `output_pattern` that resolve to the
    same name for every job. The remaining segments are prepended to `subdirectory_pattern`.
    """
    if not output_pattern or not has_interpolation(output_pattern):
        return output_pattern, subdirectory_pattern
    segments = PATH_SEPARATOR_PATTERN.split(output_pattern)
    shared_names = []
    for segment in segments:
        name = _resolve_shared_segment(composer, overrides, segment)
        if name is None:
            break
        shared_names.append(name)
    if not any(shared_names):
        raise UserError(
            f"out={output_pattern} differs between jobs, but a sweep needs one directory for all "
            f"of them. Add a common parent, as in out=runs/{output_pattern}"
        )
    job_segments = segments[len(shared_names) :]
    if subdirectory_pattern:
        job_segments.append(subdirectory_pattern)
    return "/".join(shared_names), "/".join(job_segments) or None


def _resolve_shared_segment(composer: Composer, overrides: Overrides, segment: str) -> str | None:
    """Return the resolved path `segment`, or None if its value differs between jobs."""
    first_job_values = overrides.get_first_job_values()
    job_variants = [first_job_values]
    interval_keys = []  # only the sweeper knows their values
    for key in overrides.sweep_expressions:
        if key in first_job_values:
            job_variants.append(first_job_values | {key: overrides.values[key][-1]})
        else:
            interval_keys.append(key)
    names = {
        _resolve_pattern(composer, segment, job_values, job_index)
        for job_index, job_values in enumerate(job_variants)
    }
    depends_on_interval = any(
        key in segment or "override_dirname" in segment for key in interval_keys
    )
    if len(names) > 1 or depends_on_interval:
        return None
    return names.pop()


def _resolve_pattern(
    composer: Composer, pattern: str, overrides: OverrideValues, job_index: int
) -> str:
    return str(composer.resolve_value("out", pattern, overrides, job_index=job_index))


def resolve_job_directory(
    composer: Composer,
    pattern: str | None,
    *,
    overrides: OverrideValues,
    job_index: int,
    existing_directories: list[str],
) -> str | None:
    """Return a job's directory relative to its sweep, or None if there is no `pattern`.

    `job_index` is appended to a name that equals, contains or is inside an existing directory.
    """
    if pattern is None:
        return None
    name = validate_job_directory(_resolve_pattern(composer, pattern, overrides, job_index))
    for existing_name in existing_directories:
        if f"{name}/".startswith(f"{existing_name}/") or existing_name.startswith(f"{name}/"):
            return f"{name.replace('/', '_')}_{job_index}"
    return name


def validate_job_directory(name: str) -> str:
    """Return `name` with forward slashes, or raise UserError if a job cannot use that path."""
    path = PureWindowsPath(name)  # this class accepts both separators
    if path.anchor or not path.parts or ".." in path.parts or path.parts[0] in RESERVED_NAMES:
        raise UserError(
            f'A job directory must be a new directory inside the sweep directory, got "{name}".'
        )
    return path.as_posix()
