"""Threads, devices and locks."""

import errno
import fcntl
import os
import socket
import time
from types import SimpleNamespace

import psutil
import pytest
import torch

from symsel import InputError
from symsel.execution import devices, machine
from symsel.store import locks


@pytest.mark.parametrize(
    ("jobs", "asked", "runs", "memory", "expected"),
    [
        (None, "", 20, 64, [1] * 8),
        (99, "", 20, 64, [1] * 8),
        (None, "", 3, 64, [2] * 3),
        (None, "", 20, 2, [4] * 2),
        (None, "1", 1, 64, [1]),
        (1, "", 20, 64, [1]),
        (1, "3", 20, 64, [3]),
        (2, "64", 20, 64, [4] * 2),
    ],
)
def test_threads_fit_the_cores_and_workers_the_container(
    tmp_path, monkeypatch, jobs, asked, runs, memory, expected
):
    (limit := tmp_path / "memory.max").write_text(f"{memory * 2**30}\n")
    monkeypatch.setattr(machine, "MEMORY_LIMITS", [limit])
    monkeypatch.setattr("loky.cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**40))
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert [slot.threads for slot in machine.worker_slots("cpu", jobs, runs)] == expected


@pytest.fixture
def gpus(monkeypatch):
    """Two that torch counts, of which only those added to the set can compute."""
    working, ones = set(), torch.ones

    def on_device(*shape, device):
        if device not in working:
            raise RuntimeError("no kernel image is available")
        return ones(*shape)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", on_device)
    monkeypatch.setattr(devices, "version", lambda name: "2.9.0")
    monkeypatch.setattr(devices, "_probe_apart", devices.probe)
    return working


@pytest.mark.parametrize(("working", "expected"), [([], ["cpu"]), (["cuda:1"], ["cuda:1"])])
def test_auto_takes_only_a_gpu_that_computes(gpus, working, expected):
    gpus.update(working)
    assert devices.devices_for("auto") == expected


def test_a_named_gpu_that_cannot_compute_is_refused_with_the_cause(gpus):
    with pytest.raises(InputError, match="no kernel image"):
        devices.devices_for("cuda")


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    def refuse(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.3)


def held_on_another_node(folder):
    with locks.locked(folder):
        marker = (folder / locks.LEASE).read_text()
    (folder / locks.LEASE).write_text(marker.replace(socket.gethostname(), "elsewhere"))


def is_free(folder):
    with locks.locked(folder, wait=False) as held:
        return held


def test_without_flock_another_nodes_lock_keeps_others_out(no_flock, tmp_path):
    held_on_another_node(tmp_path)
    assert not is_free(tmp_path)


def test_without_flock_a_dead_nodes_lock_is_taken_over(no_flock, tmp_path):
    held_on_another_node(tmp_path)
    is_free(tmp_path)
    time.sleep(2 * locks.LEASE_SECONDS)
    assert (locks.is_locked(tmp_path), is_free(tmp_path)) == (False, True)
