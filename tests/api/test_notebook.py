"""Tests of the example notebook, and of interrupting a run, in a real Jupyter kernel."""

import signal
import threading
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.helpers import has_logged_step, read_result

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "own_data_and_nets.ipynb"


def get_display_data(cell, mime_type):
    """Return the contents of the outputs of `cell` that have the type `mime_type`."""
    bundles = [output.get("data", {}) for output in cell.outputs]
    return [bundle[mime_type] for bundle in bundles if mime_type in bundle]


def test_example_runs_and_displays_progress_and_samples():
    notebook = nbformat.read(EXAMPLE_PATH, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert run.score < 0.15, run.score"))
    NotebookClient(notebook, timeout=200).execute()
    training_cells = [
        cell for cell in notebook.cells if cell.cell_type == "code" and ".train(" in cell.source
    ]
    assert len(training_cells) >= 2
    for cell in training_cells:
        assert get_display_data(cell, "image/png")[-1]
        assert any("100%" in html for html in get_display_data(cell, "text/html"))


def test_kernel_interrupt_saves_checkpoint_that_next_cell_resumes():
    sources = [
        'import gan_cli\ngan_cli.train("data=ring", "device=cpu", minutes=3, out="run")',
        "saved_step = gan_cli.load('run', 'last').model.step\nprint(saved_step)",
        "gan_cli.train(resume='run', steps=saved_step + 2)",
    ]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    notebook = nbformat.v4.new_notebook(cells=cells)
    client = NotebookClient(notebook, timeout=200, allow_error_names=["KeyboardInterrupt"])

    def interrupt_after_first_step():
        deadline = time.monotonic() + 100
        while not has_logged_step("run") and time.monotonic() < deadline:
            time.sleep(0.05)
        client.km.provisioner.process.send_signal(signal.SIGINT)

    threading.Thread(target=interrupt_after_first_step, daemon=True).start()
    client.execute()
    assert notebook.cells[0].outputs[-1]["ename"] == "KeyboardInterrupt"
    saved_step = int("".join(output["text"] for output in notebook.cells[1].outputs))
    assert read_result("run")["step"] == saved_step + 2
