"""`triton.language.target_info`."""

from collections import namedtuple

import tilecast.language as tc


def current_target():
    return namedtuple("GPUTarget", "backend arch warp_size")("cuda", tc.capability(), 32)


def is_cuda():
    return True


def cuda_capability_geq(major, minor=0):
    return tc.capability() >= 10 * major + minor


def is_hip():
    return False


is_hip_cdna3 = is_hip_cdna4 = is_hip_gfx1250 = is_hip
