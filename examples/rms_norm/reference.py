import torch


def rms_norm(x, weight, epsilon):
    return torch.nn.functional.rms_norm(x.double(), weight.shape, weight.double(), epsilon)
