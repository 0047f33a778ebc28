"""The JSON records in which gan-eval saves its results."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gan_cli.utils.files import create_output_directory, write_json
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger


class SavedRecord(NamedTuple):
    """The path and content of a record file."""

    path: Path
    content: dict[str, Any]


@dataclass(frozen=True)
class RecordWriter:
    """Saves the results of one evaluation.

    Attributes:
        directory: The output directory.
        header: The leading entries of the record, which identify what was evaluated.
    """

    directory: Path
    header: dict[str, Any]

    def write_record(
        self, label: str, results: Mapping[str, Any], summary_lines: Sequence[str]
    ) -> SavedRecord:
        """Save `results` in a new file whose name contains `label`, and log `summary_lines`."""
        create_output_directory(self.directory)
        timestamp = time.strftime("%Y-%m-%d_%H-%M-%S")
        path = self.directory / f"{timestamp}_{label}_{uuid.uuid4().hex[:4]}.json"
        content = {**self.header, **results}
        write_json(path, content)
        logger.info("\n".join([*summary_lines, f"Record     {format_path(path)}"]))
        return SavedRecord(path, content)
