"""Rendering of the templates into self-contained HTML files that open offline."""

import base64
import functools
import io
import re
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from gan_cli.metrics.descriptions import get_metric_description
from gan_cli.runs.directory import RunDirectory
from gan_cli.utils.files import write_text
from gan_cli.utils.log import logger

MAX_ASPECT_RATIO = 3  # some sample images are several square grids side by side


def write_page(path: Path, template_name: str, page_name: str, **context: Any) -> None:
    """Render `template_name` with `context` to `path`. `page_name` is the page's title."""
    template = _get_environment().get_template(template_name)
    written_at = datetime.now().astimezone()
    write_text(path, template.render(context, page_name=page_name, written_at=written_at))


def encode_image(path: Path, max_height: int) -> str:
    """Return a data URL of the image at `path`, up to `max_height` px high, or "" on failure."""
    try:
        return _encode_image_file(path, path.stat().st_mtime_ns, max_height)
    except OSError as error:
        # A running job can delete an old grid while its sweep's report reads it.
        logger.debug(f"The report omits {path}: {error}")
        return ""


def encode_last_samples(run: RunDirectory, max_height: int) -> str:
    """Return the newest sample grid of `run` as a data URL, or "" if it has none."""
    steps = run.list_steps("samples")
    return encode_image(run.get_step_path("samples", steps[-1]), max_height) if steps else ""


def redact_home_directory(text: str) -> str:
    """Replace the user's home directory in `text` with "~", which all our commands expand.

    Reports get shared, and that path usually contains the user's name.
    """
    home = Path.home()
    if home == home.parent:
        return text
    for path in {home, home.resolve()}:
        text = re.sub(rf"(?<![\w/]){re.escape(str(path))}(?![\w.-])", "~", text)
    return text


@functools.lru_cache(maxsize=1024)
def _encode_image_file(path: Path, mtime_ns: int, max_height: int) -> str:
    """Return the image at `path` as a WebP data URL, at most `max_height` px high.

    `mtime_ns` serves only to invalidate the cache.
    """
    content = io.BytesIO()
    with Image.open(path) as image:
        image.thumbnail((MAX_ASPECT_RATIO * max_height, max_height))
        image.save(content, "WEBP", quality=85, method=1)
    return f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"


def _redact_template_output(value: Any) -> Any:
    """Redact the home directory in a plain string `value`. Markup and data URLs are unchanged."""
    if type(value) is str and not value.startswith("data:"):
        return redact_home_directory(value)
    return value


def _format_number(value: Any, format_spec: str = ".4g") -> str:
    """Return `value` formatted with `format_spec`, or a dash if `value` is not a number."""
    return format(value, format_spec) if isinstance(value, int | float) else "–"


@functools.cache
def _get_environment() -> jinja2.Environment:
    """Return the Jinja environment, which escapes all output and caches compiled templates."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gan_cli.reporting"),
        autoescape=True,
        finalize=_redact_template_output,
        trim_blocks=True,
    )
    environment.filters["format_number"] = _format_number
    environment.filters["metric_title"] = lambda name: get_metric_description(name).title
    return environment
