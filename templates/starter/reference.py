"""What the operator must compute. It shares no code with the kernels, so it does not share their mistakes."""

import numpy as np


def scale_and_shift(x, bias, scale):
    """Each parameter takes the value of the same name from op.yaml. The result is rounded to the dtype of `y`."""
    return x.astype(np.float64) * scale + bias.astype(np.float64)
