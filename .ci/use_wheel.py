"""Routes a few tokens with the installed package, which must hold its own command, templates and specs."""

import sys
from pathlib import Path

import numpy as np

import tilecast

assert Path(tilecast.__file__).is_relative_to(sys.prefix)
random = np.random.default_rng(0)
logits, bias = random.standard_normal((5, 256), np.float32), random.standard_normal(256, np.float32) / 10
weights, ids = tilecast.build("minimax-m2", targets=["sm_90a"], device="sim").route(logits, bias)

scores = 1 / (1 + np.exp(-logits.astype(np.float64)))
np.testing.assert_array_equal(ids, np.argsort(-(scores + bias))[:, :8])
chosen = np.take_along_axis(scores, ids, 1)
np.testing.assert_allclose(weights, chosen / chosen.sum(1, keepdims=True), rtol=2e-5)
print(f"tilecast {tilecast.__version__} from the wheel routes as NumPy does")
