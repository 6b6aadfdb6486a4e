"""Runs an operator's Python functions for the `tilecast` command. It does not need the tilecast package.

gen/runner/python.c sends a line of JSON for each call, and gets one back. The reply has `raised` if the function failed
on these inputs, and `mistake` if no inputs would do.
"""

import contextlib
import importlib
import inspect
import json
import linecache
import mmap
import os
import random
import signal
import socket
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Json = dict[str, Any]


class Mistake(Exception):
    """The function or its declaration is wrong."""


def import_library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Mistake(
            f"the operator's Python function needs {name}, which {sys.executable} cannot import ({error}); "
            "install it, or set TILECAST_PYTHON to a Python that has it"
        ) from error


class NumPy:
    def __init__(self, _gpu: int) -> None:
        self.numpy = import_library("numpy")

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        self.numpy.random.seed(seed % 2**32)
        with self.numpy.errstate(all="ignore"):
            yield

    def dtype(self, name: str) -> Any:
        return getattr(self.numpy if hasattr(self.numpy, name) else import_library("ml_dtypes"), name)

    def view(self, memory: memoryview, dtype: str, shape: list[int]) -> Any:
        return self.numpy.frombuffer(memory, self.dtype(dtype)).reshape(shape)

    def copy(self, view: Any) -> Any:
        return view.copy()

    def tensor(self, value: Any) -> Any:
        return self.numpy.asarray(value)

    def store(self, view: Any, tensor: Any) -> None:
        view[...] = tensor


class Torch:
    def __init__(self, gpu: int) -> None:
        self.torch = import_library("torch")
        self.device = self.torch.device(f"cuda:{gpu}" if gpu >= 0 and self.torch.cuda.is_available() else "cpu")

    @contextlib.contextmanager
    def running(self, seed: int) -> Iterator[None]:
        self.torch.manual_seed(seed)
        with self.device:
            yield
        # The command's own tensors need the same GPU's memory.
        self.torch.cuda.empty_cache()

    def dtype(self, name: str) -> Any:
        return getattr(self.torch, name)

    def view(self, memory: memoryview, dtype: str, shape: list[int]) -> Any:
        if not memory:
            return self.torch.empty(shape, dtype=self.dtype(dtype), device="cpu")
        return self.torch.frombuffer(memory, dtype=self.dtype(dtype)).view(shape)

    def copy(self, view: Any) -> Any:
        return view.to(self.device, copy=True)

    def tensor(self, value: Any) -> Any:
        # A Python float would otherwise be rounded to float32.
        return self.torch.as_tensor(value, dtype=self.torch.float64 if isinstance(value, float) else None).detach()

    def store(self, view: Any, tensor: Any) -> None:
        view.copy_(tensor)


def describe(error: BaseException) -> str:
    """The traceback from the user's first frame on."""
    report = traceback.TracebackException.from_exception(error)
    while report.stack and report.stack[0].filename == __file__:
        del report.stack[0]
    return "".join(report.format()).rstrip().replace("\n", "\n  ")


def load_module(path: str, source: str) -> types.ModuleType:
    """The text comes with the request, since a bundle carries it. It may import the files that lie beside `path`."""
    module = types.ModuleType(f"tilecast_function_{len(sys.modules)}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise Mistake(f"{path} cannot be imported:\n  {describe(error)}") from error
    return module


class Call:
    """One request: the tensors in the shared memory, and the copies of them that the function gets."""

    def __init__(self, request: Json, library: NumPy | Torch, memory: memoryview) -> None:
        self.request = request
        self.library = library
        self.title = f"{request['path']}:{request['function']}"
        self.roles: dict[str, str] = {}  # In the order of the operator's arguments.
        self.lists: set[str] = set()
        self.views: dict[str, list[Any]] = {}
        for tensor in sorted(request["tensors"], key=lambda tensor: tensor["position"]):
            name = tensor["name"]
            if request["prepares"] and tensor["role"] == "out":
                continue
            self.roles[name] = tensor["role"]
            if tensor["is_item"]:
                self.lists.add(name)
            part = memory[tensor["offset"] : tensor["offset"] + tensor["bytes"]]
            self.views.setdefault(name, []).append(library.view(part, tensor["dtype"], tensor["shape"]))
        self.taken: dict[str, Any] = {}

    def value(self, name: str) -> Any:
        if name in self.views:
            copies = [self.library.copy(view) for view in self.views[name]]
            return self.taken.setdefault(name, copies if name in self.lists else copies[0])
        value = self.request["values"][name]
        if not isinstance(value, dict):
            return value
        return float(value["real"]) if "real" in value else self.library.dtype(value["dtype"])

    def bind(self, function: Callable[..., Any]) -> inspect.BoundArguments:
        """As for a kernel, another letter case serves where that has one reading."""
        names = list(self.request["values"])
        signature = inspect.signature(function)
        bound = signature.bind_partial()
        for name, parameter in signature.parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            others = [each for each in names if each.lower() == name.lower() and each not in signature.parameters]
            if name in names:
                bound.arguments[name] = self.value(name)
            elif len(others) == 1 and parameter.default is parameter.empty:
                bound.arguments[name] = self.value(others[0])
            elif others:
                raise Mistake(f"{self.title}: its parameter '{name}' may or may not mean '{others[0]}'; rename it")
            elif parameter.default is parameter.empty:
                raise Mistake(
                    f"{self.title}: nothing is named like its parameter '{name}'; there are {', '.join(names)}"
                )
        return bound

    def name_returned(self, returned: Any, results: list[str]) -> Mapping[str, Any]:
        if returned is None:
            return {}
        if isinstance(returned, Mapping):
            return returned
        if self.request["prepares"]:
            raise Mistake(f"{self.title} must change its inputs in place, or return a dict from their names to values")
        values = returned if isinstance(returned, tuple) else (returned,)
        missing = [name for name in results if self.roles[name] == "out" and name not in self.taken]
        for names in (results, missing):
            if len(values) == len(names):
                return dict(zip(names, values, strict=True))
        raise Mistake(f"{self.title} returns {len(values)} values, but the call's results are {', '.join(results)}")

    def store(self, name: str, value: Any) -> None:
        values = value if name in self.lists else [value]
        if len(values) != len(self.views[name]):
            raise Mistake(f"{self.title} gives '{name}' {len(values)} items, not {len(self.views[name])}")
        for view, each in zip(self.views[name], values, strict=True):
            tensor = self.library.tensor(each)
            # Axes of size 1 may differ, as `keepdim` makes them. Broadcasting would hide a mistake.
            if [size for size in tensor.shape if size != 1] != [size for size in view.shape if size != 1]:
                raise Mistake(f"{self.title} gives '{name}' the shape {list(tensor.shape)}, not {list(view.shape)}")
            self.library.store(view, tensor.reshape(view.shape))

    def run(self, function: Callable[..., Any]) -> Json:
        bound = self.bind(function)
        results = [name for name, role in self.roles.items() if role != "in" or self.request["prepares"]]
        returned = self.name_returned(function(*bound.args, **bound.kwargs), results)
        for name in returned:
            is_absent = name not in self.roles and self.request["values"].get(name, 0) is None
            if name not in results and not is_absent:
                raise Mistake(f"{self.title} returns '{name}', but it can only set {', '.join(results)}")
        for name in results:
            if returned.get(name) is not None:
                self.store(name, returned[name])
            elif name in self.taken:
                self.store(name, self.taken[name])
            elif self.roles[name] == "out":
                raise Mistake(f"{self.title} neither returns the output '{name}' nor takes it as a parameter")
        return {"sets_all": not any(self.roles[name] == "out" for name in self.taken)}


def answer(request: Json, memory_file: int, modules: dict[tuple[str, str], types.ModuleType]) -> Json:
    library = Torch(request["gpu"]) if request["library"] == "torch" else NumPy(request["gpu"])
    key = (request["path"], request["source"])
    seed = request["values"]["example_seed"]
    if key not in modules:
        with library.running(seed):
            modules[key] = load_module(*key)
    function = getattr(modules[key], request["function"], None)
    if not callable(function):
        raise Mistake(f"{request['path']} has no function '{request['function']}'")
    memory = memoryview(mmap.mmap(memory_file, request["bytes"]))
    random.seed(seed)
    with library.running(seed):
        return Call(request, library, memory).run(function)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    connection = socket.socket(fileno=int(sys.argv[1]))
    modules: dict[tuple[str, str], types.ModuleType] = {}
    for line in connection.makefile(encoding="utf-8"):
        try:
            reply = answer(json.loads(line), int(sys.argv[2]), modules)
        except Mistake as mistake:
            reply = {"mistake": str(mistake)}
        except Exception as error:
            reply = {"raised": describe(error)}
        connection.sendall(json.dumps(reply, ensure_ascii=False).encode(errors="replace") + b"\n")


if __name__ == "__main__":
    main()
