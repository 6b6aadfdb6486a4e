"""Random MoE layers, and their results in float64. The formulas are those of vLLM's activations."""

import torch
import torch.nn.functional as F

FP8 = torch.float8_e4m3fn
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16, "f32": torch.float32}
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6]


def random_four_bit(shape, weight_format, group_size, dtype, device):
    *rows, columns = shape
    codes = torch.randint(256, (*rows, columns // 2), dtype=torch.uint8, device=device)
    scales = 2 ** (3 * torch.rand(*rows, columns // group_size, device=device)) * columns**-0.5 / 16
    if weight_format == "int4":
        return codes.view(torch.int32), scales.to(dtype)
    return codes, (scales.log2().round() + 127).to(torch.uint8)


def four_bit_values(matrix, scales, dtype):
    """Each code's value times its scale, rounded to `dtype`."""
    pairs = matrix.view(torch.uint8).long()
    codes = torch.stack([pairs % 16, pairs // 16], -1).flatten(-2)
    if matrix.dtype == torch.uint8:
        values = torch.tensor(E2M1, dtype=torch.float64, device=matrix.device)[codes]
        scales = torch.where(scales == 255, torch.nan, 2 ** (scales.double() - 127))
    else:
        values = codes.double() - 8
    return (values.unflatten(-1, (scales.shape[-1], -1)) * scales.double()[..., None]).flatten(-2).to(dtype)


def random_matrix(experts, rows, columns, weight_format, dtype, device, group_size=32):
    """Gives the stored matrix and its scales, which differ enough for a wrong one to show."""
    if weight_format in ("mxfp4", "int4"):
        return random_four_bit((experts, rows, columns), weight_format, group_size, dtype, device)
    if weight_format == "plain":
        return torch.empty(experts, rows, columns, dtype=dtype, device=device).normal_(0, columns**-0.5), None
    codes = torch.empty(experts, rows, columns, dtype=FP8, device=device)
    for matrix in codes:
        matrix.copy_(64 * torch.randn(rows, columns, device=device))
    shape = (-(rows // -128), -(columns // -128)) if weight_format == "fp8_block" else (rows, 1)
    return codes, (0.5 + torch.rand(experts, *shape, device=device)) * columns**-0.5 / 64


def random_weights(constants, device):
    """The arguments that hold the experts, by name."""
    experts = constants.get("local_experts", constants["experts"] + constants.get("shared_experts", 0))
    width, intermediate = constants["width"], constants["intermediate"]
    dtype = DTYPES[constants.get("dtype", "bf16")]
    rows = intermediate if constants.get("activation") == "relu2_no_mul" else 2 * intermediate
    tensors = {}
    for name, shape in (("w13", (rows, width)), ("w2", (width, intermediate))):
        weight_format, group_size = constants.get("weight_format", "plain"), constants.get("group_size", 32)
        tensors[name], scales = random_matrix(experts, *shape, weight_format, dtype, device, group_size)
        if scales is not None:
            tensors[f"{name}_scales"] = scales
        if constants.get("expert_bias"):
            tensors[f"{name}_bias"] = torch.randn(experts, shape[0], device=device).to(dtype) / 2
    return tensors


def activate(x, constants):
    name = constants.get("activation", "silu")
    if name == "relu2_no_mul":
        return F.relu(x) ** 2
    gate, up = (x[:, ::2], x[:, 1::2]) if name == "swigluoai" else x.chunk(2, dim=1)
    limit = constants.get("limit", 7 if name in ("swigluoai", "swiglustep") else torch.inf)
    up = up.clamp(-limit, limit)
    if name in ("gelu", "gelu_tanh"):
        return F.gelu(gate, approximate="tanh" if name == "gelu_tanh" else "none") * up
    if name == "swiglustep":
        return F.silu(gate).clamp(max=limit) * up
    if name == "situ":
        beta, linear_beta = constants.get("beta", 1), constants.get("linear_beta")
        up = linear_beta * torch.tanh(up / linear_beta) if linear_beta else up
        return beta * torch.tanh(gate / beta) * torch.sigmoid(gate) * up
    alpha = constants.get("alpha", 1.702 if name == "swigluoai" else 1)
    beta = constants.get("beta", 1 if name == "swigluoai" else 0)
    gate = gate.clamp(max=limit)
    return gate * torch.sigmoid(alpha * gate) * (up + beta)


def through_fp8(x):
    groups = x.split(128, dim=1)
    scales = [group.abs().amax(1, keepdim=True).clamp(min=1e-10) / 448 for group in groups]
    return torch.cat([(g / s).float().to(FP8).double() * s for g, s in zip(groups, scales, strict=True)], dim=1)


def linear(x, tensors, name, expert, dtype, as_engine):
    matrix = tensors[name][expert].double()
    if not tensors[name].is_floating_point():
        matrix = four_bit_values(tensors[name][expert], tensors[f"{name}_scales"][expert], dtype).double()
    elif f"{name}_scales" in tensors:
        scales = tensors[f"{name}_scales"][expert]
        if len(scales) != len(matrix):
            scales = scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[: len(matrix), : matrix.shape[1]]
        matrix = matrix * scales
        x = through_fp8(x) if as_engine else x
    bias = tensors[f"{name}_bias"][expert].double() if f"{name}_bias" in tensors else 0
    return x @ matrix.T + bias


def experts_output(hidden, ids, weights, tensors, constants, expert_map=None, as_engine=False):
    """With `as_engine`, values are rounded and quantised wherever vLLM's Triton experts store them."""

    def stored(x):
        return x.to(hidden.dtype).double() if as_engine else x

    if expert_map is not None:
        known = (ids >= 0) & (ids < len(expert_map))
        ids = torch.where(known, expert_map[torch.where(known, ids, 0)], -1)
    output = torch.zeros(hidden.shape, dtype=torch.float64, device=hidden.device)
    for expert in ids[(ids >= 0) & (ids < len(tensors["w13"]))].unique().tolist():
        tokens, slots = (ids == expert).nonzero(as_tuple=True)
        weight = weights[tokens, slots].double()[:, None]
        before, after = (weight, 1) if constants.get("weight_on_input") else (1, weight)
        inner = stored(linear(hidden[tokens].double() * before, tensors, "w13", expert, hidden.dtype, as_engine))
        outer = linear(stored(activate(inner, constants)), tensors, "w2", expert, hidden.dtype, as_engine)
        output.index_add_(0, tokens, stored(outer * after))
    return stored(output)


def assert_as_exact_as_an_engine(output, *call, **options):
    """Over the whole output, and with more room for chance in each row. Rows that should be NaN must be."""
    exact = experts_output(*call, **options)
    engine = experts_output(*call, **options, as_engine=True)
    finite = exact.isfinite().all(1)
    assert output[~finite].isnan().all()
    errors, usual = ((each.double() - exact)[finite].norm(dim=1) for each in (output, engine))
    chance = 1 + 4 * max(errors.numel() * call[3]["w2"].shape[2], 1) ** -0.5
    assert errors.norm() <= 1.1 * chance * usual.norm()
    assert (errors <= 2 * usual).all()
