"""The kernels that a model needs: taken from the user's bundle where it has them, and otherwise built side by side."""

import json
import subprocess
import sys
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch

import tilecast
from tilecast.specialise import built_kernel

FLOATS = {torch.float32: "f32", torch.bfloat16: "bf16", torch.float16: "f16"}
INTEGERS = {torch.int32: "i32", torch.int64: "i64"}

# The constants that say which model a kernel is for. The others, such as dtypes, say how an engine calls it.
_ROUTING = ("experts", "topk", "scoring", "groups", "topk_groups", "renormalize")
_INDEXER = ("heads", "head_dim", "topk")
_MODEL_CONSTANTS = {
    "moe_route": _ROUTING,
    "moe_route_align": _ROUTING,
    "moe_layer": _ROUTING,
    "sample": ("vocab",),
    "verify": ("vocab",),
    "token_mask": ("vocab",),
    "topk_topp_mask": ("vocab",),
    "index_score": _INDEXER,
    "index_select": _INDEXER,
}


class Need(NamedTuple):
    """An operator with its constants."""

    op: str
    constants: tuple[tuple[str, Any], ...]
    dependent: bool = False

    @classmethod
    def of(cls, op: str, **constants: Any) -> Self:
        return cls(op, tuple(constants.items()))

    def chained(self) -> Self:
        """The same with dependent launch, for a place between kernels that overlap their neighbours."""
        return self._replace(dependent=True)

    def as_yaml(self) -> str:
        sweep = ", sweep: {dependent: true}" if self.dependent else ""
        return f"{{op: {self.op}, with: {{{_listed(dict(self.constants))}}}{sweep}}}"


class _Offer(NamedTuple):
    """A specialisation in the user's bundle."""

    kernel: str
    op: str
    constants: Mapping[str, Any]

    def serves(self, need: Need) -> bool:
        return self.op == need.op and all(self.constants.get(name) == value for name, value in need.constants)


class Kernels:
    def __init__(self, bundle: Path | None) -> None:
        self._bundle = bundle
        self._loaded: dict[Need, tilecast.Kernel] = {}
        self._bundled: set[Need] = set()

    def __getitem__(self, need: Need) -> tilecast.Kernel:
        return self._loaded[need]

    def load(self, needs: Iterable[Need]) -> None:
        """Each kernel is an entry of its own in the cache, so one rank builds it while the others wait."""
        wanted = list(dict.fromkeys(needs))
        if self._bundle and wanted:
            self._take_from(self._bundle, wanted)
        missing = [need for need in wanted if need not in self._loaded]
        with ThreadPoolExecutor() as threads:
            self._loaded.update(zip(missing, threads.map(build_need, missing), strict=True))
        for kernel in self._loaded.values():
            if kernel.bundle.device == "cuda":
                kernel.bundle.prepare(torch.cuda.current_device())

    def spec(self) -> list[str]:
        """The lines of a spec that has exactly these kernels."""
        lines = ["kernels:"]
        for number, need in enumerate(self._loaded, 1):
            origin = "  # from the bundle" if need in self._bundled else "  # not in the bundle" if self._bundle else ""
            lines.append(f"  {need.op}_{number}: {need.as_yaml()}{origin}")
        return lines

    def _take_from(self, path: Path, needs: list[Need]) -> None:
        bundle, offers = tilecast.load(path), _offers(path)
        _refuse_other_model(path, offers, needs)
        for need in needs:
            offer = next((offer for offer in offers if offer.serves(need)), None)
            if offer:
                self._loaded[need] = bundle[offer.kernel]
                self._bundled.add(need)
        if not self._bundled:
            wanted = "".join(f"\n  {need.as_yaml()}" for need in needs)
            raise tilecast.BundleError(
                f"TILECAST_BUNDLE: {path} has none of the kernels that this model needs:{wanted}"
            )


def build_need(need: Need) -> tilecast.Kernel:
    return built_kernel(need.op, need.dependent, **dict(need.constants))


def _offers(path: Path) -> list[_Offer]:
    command = [sys.executable, "-m", "tilecast", "inspect", "--json", str(path)]
    described = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return [
        _Offer(kernel["name"], kernel["operator"], {name: _value(text) for name, text in each["constants"].items()})
        for kernel in described["kernels"]
        for each in kernel["specialisations"]
    ]


def _value(text: str) -> Any:
    """`inspect` gives every constant as text: "8", "true", "1e-20" or "softmax"."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _refuse_other_model(path: Path, offers: list[_Offer], needs: list[Need]) -> None:
    """A bundle may lack a router, a sampler or an indexer. Where it has some, one must be this model's."""
    for names in dict.fromkeys(_MODEL_CONSTANTS.values()):
        offered = [_only(offer.constants, names) for offer in offers if _MODEL_CONSTANTS.get(offer.op) == names]
        needed = [_only(dict(need.constants), names) for need in needs if _MODEL_CONSTANTS.get(need.op) == names]
        if offered and needed and not any(constants in offered for constants in needed):
            raise tilecast.BundleError(
                f"TILECAST_BUNDLE: {path} is for another model. It has {_listed(offered[0])}; "
                f"this model has {_listed(needed[0])}"
            )


def _only(constants: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: constants.get(name) for name in names}


def _listed(constants: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}: {str(value).lower()}" for name, value in constants.items())
