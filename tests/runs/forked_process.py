"""gan-train in a separate process that is forked from a server, which imports torch only once."""

import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

from gan_cli import sampling
from gan_cli.cli import train

PRELOADED_MODULES = ["gan_cli.cli.train", "gan_cli.launch.dispatch", "gan_cli.training.run"]

if "forkserver" in multiprocessing.get_all_start_methods():
    CONTEXT = multiprocessing.get_context("forkserver")
    CONTEXT.set_forkserver_preload(PRELOADED_MODULES)
else:
    CONTEXT = multiprocessing.get_context("spawn")


def _run_child(function, args, environment, output_path, batch_norm_chunk_count):
    sampling.BATCH_NORM_CHUNK_COUNT = batch_norm_chunk_count  # conftest.py lowers it
    os.environ.clear()
    os.environ.update(environment)
    if hasattr(signal, "SIGHUP"):  # under nohup, the child would otherwise ignore it
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with Path(output_path).open("ab") as output_file:
        os.dup2(output_file.fileno(), 1)
        os.dup2(output_file.fileno(), 2)
    sys.exit(function(args))


class ForkedProcess:
    """Runs `function(args)`, by default gan-train, with the interface of `subprocess.Popen`.

    The return value is the exit status. stdout and stderr are captured together.
    """

    def __init__(self, args, *, function=train.main, extra_environment=None):
        self._output_directory = tempfile.TemporaryDirectory()
        self._output_path = Path(self._output_directory.name, "output.txt")
        environment = os.environ | (extra_environment or {})
        chunk_count = sampling.BATCH_NORM_CHUNK_COUNT
        child_args = (function, args, environment, self._output_path, chunk_count)
        self._process = CONTEXT.Process(target=_run_child, args=child_args, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self._process.is_alive():
            self._process.kill()
            raise TimeoutError(f"Process {self.pid} did not exit within {timeout} seconds.")
        return self._process.exitcode

    def communicate(self, timeout=None):
        self.wait(timeout)
        return self._output_path.read_text(), None

    def send_signal(self, signal_number):
        os.kill(self.pid, signal_number)

    def kill(self):
        self._process.kill()
