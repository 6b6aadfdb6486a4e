"""Kernels run on the GPU where there is one, and otherwise on the simulator with tensors in host memory."""

import os
import sys
from pathlib import Path

import pytest
import torch

import tilecast

HAS_GPU = torch.cuda.is_available()


def pytest_addoption(parser):
    parser.addoption("--all-planted-bugs", action="store_true", help="have check find all of tests/python/planted")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: skipped without a GPU")
    os.environ["TILECAST_DEVICE"] = "cuda" if HAS_GPU else "sim"
    os.environ["TILECAST_PYTHON"] = sys.executable


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ.setdefault("TILECAST_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def device():
    """Where to put tensors."""
    return "cuda" if HAS_GPU else "cpu"


@pytest.fixture(scope="session")
def toy_folder():
    return Path(__file__).parent / "operators"


@pytest.fixture(scope="session")
def toys(toy_folder, _own_cache):
    """A bundle of two small operators, which between them use every kind of argument but a list."""
    return tilecast.build(toy_folder / "spec.yaml")
