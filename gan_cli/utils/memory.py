"""Tuning of glibc's allocator. On other C libraries these functions do nothing."""

import ctypes
import platform

M_TRIM_THRESHOLD = -1  # the parameter numbers in malloc.h
M_MMAP_THRESHOLD = -3
TRIM_THRESHOLD_BYTES = 2**29
MMAP_THRESHOLD_BYTES = 2**25  # the maximum that glibc accepts


def retain_freed_memory() -> None:
    """Keep large freed blocks in the heap, so that each step does not page-fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES)


def release_freed_memory() -> None:
    """Return glibc's free heap memory to the operating system."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
