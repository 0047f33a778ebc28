"""Tests of behavior on GPUs and operating systems that the test machine does not have."""

import sys
import types
from pathlib import Path

import pytest
import torch

from gan_cli.utils import devices, files
from gan_cli.utils.errors import UserError


def test_unsupported_gpu_is_skipped_by_auto_and_rejected_by_name(monkeypatch):
    def raise_kernel_error(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    warnings = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    monkeypatch.setattr(devices.logger, "warning", warnings.append)
    assert devices.select_device("auto").type == "cpu"
    assert "Install a build" in warnings[0]
    with pytest.raises(UserError, match="no kernel image"):
        devices.select_device("cuda")


def test_macos_write_fully_syncs_file_and_directory(monkeypatch):
    commands = []
    fcntl = types.SimpleNamespace(F_FULLFSYNC=51, fcntl=lambda _, command: commands.append(command))
    monkeypatch.setitem(sys.modules, "fcntl", fcntl)
    monkeypatch.setattr(sys, "platform", "darwin")
    files.write_text(Path("file.txt"), "text")
    assert commands == [51, 51]


def test_tf32_on_cpu_is_rejected_and_flag_is_restored(gan_train):
    previous_precision = torch.backends.cuda.matmul.fp32_precision
    assert "NVIDIA" in gan_train("precision=tf32 device=cpu", status=2).err
    assert torch.backends.cuda.matmul.fp32_precision == previous_precision
