"""Tests of the message for allocation failures in the commands and in the Python API."""

import errno

import pytest
import torch

import gan_cli
from gan_cli.cli import edit, evaluate, export, sample, studio
from gan_cli.loading import load_generator
from gan_cli.utils.errors import ErrorCode, TrainingError
from gan_cli.utils.memory_errors import is_out_of_memory_error
from tests.helpers import run_command

CUBLAS_MESSAGE = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"


def raise_cublas_error(*args, **kwargs):
    raise RuntimeError(CUBLAS_MESSAGE)


@pytest.mark.parametrize(
    "error, expected",
    [
        (MemoryError(), True),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), True),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), True),
        (RuntimeError(CUBLAS_MESSAGE), True),
        (RuntimeError(CUBLAS_MESSAGE.replace("ALLOC_FAILED", "NOT_INITIALIZED")), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"), False),
        (OSError(errno.ENOENT, "No such file", "out of memory.png"), False),
    ],
)
def test_allocation_failures_are_recognized(error, expected):
    assert is_out_of_memory_error(error) == expected


def test_failed_capture_is_recognized_by_its_context():
    error = RuntimeError("CUDA error: operation failed due to a previous error during capture")
    assert not is_out_of_memory_error(error)
    error.__context__ = RuntimeError(CUBLAS_MESSAGE)
    assert is_out_of_memory_error(error)


@pytest.mark.usefixtures("no_reports", "no_evaluation")
def test_every_entry_point_reports_out_of_memory(train_tiny, monkeypatch, capsys):
    train_tiny("steps=1 out=run")
    loaded_run = gan_cli.load("run")
    monkeypatch.setattr(torch.nn.Module, "load_state_dict", raise_cublas_error)
    monkeypatch.setattr(torch.nn.Module, "__call__", raise_cublas_error)
    for cli_module in (sample, edit, evaluate, export, studio):
        image_arg = "input=run/samples/step_0000001.png" if cli_module is edit else ""
        run_command(cli_module, "run=run", image_arg, status=1)
        assert "Out of memory" in capsys.readouterr().err
    for call in (
        loaded_run.sample,
        lambda: gan_cli.load("run"),
        lambda: load_generator("run"),
        lambda: gan_cli.train("resume=run", steps=2),
    ):
        with pytest.raises(TrainingError) as error_info:
            call()
        assert error_info.value.code == ErrorCode.OUT_OF_MEMORY
