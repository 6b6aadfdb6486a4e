"""Has Triton interpret its kernels where there is no GPU. A test module imports the fixture to turn it on."""

import os
from unittest import mock

import pytest
import torch

interpreted = mock.patch.dict(os.environ, TRITON_INTERPRET=str(int(not torch.cuda.is_available())))


@pytest.fixture(autouse=True)
def in_interpreter():
    with interpreted:
        yield
