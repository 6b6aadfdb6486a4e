"""A function under `@tilecast.jit`: binds each call, and finds or makes its specialisation."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilecast.capture.arguments import Parameter, UnrecordableError, bind, sort_arguments
from tilecast.capture.dialects import is_a, source_of
from tilecast.capture.options import OPTIONS, is_option
from tilecast.dtypes import BY_NAME, BY_TRITON_NAME
from tilecast.errors import ArgumentError, BuildError, Error, hint
from tilecast.jit.compiled import CompiledKernel
from tilecast.jit.host import cdiv, next_power_of_2
from tilecast.jit.keys import add_values
from tilecast.jit.triton_side import adopt_autotuner

# As `warmup`, it asks for the specialisation without building it, so that many can be built at once.
UNBUILT = "unbuilt"
_PYTHON_TYPES = {"int": "i32", "float": "f32", "double": "f64", "half": "f16", "u1": "bool", "i1": "bool"}
_SPELLINGS = BY_NAME | BY_TRITON_NAME | {"float8e4nv": BY_NAME["e4m3"], "float8e5": BY_NAME["e5m2"]}


def _annotation_text(annotation: Any) -> str:
    if is_a(annotation, "pointer_type"):
        return f"*{annotation.element_ty}"
    is_named = inspect.isclass(annotation) or inspect.isfunction(annotation)
    return str(annotation.__name__ if is_named else annotation).strip("'\" ")


def _annotated_type(text: str) -> str:
    """Annotations may be text, as in "tl.int64", "tl.pointer_type(tl.float16)", "*fp16" or "const float*"."""
    found = re.fullmatch(r"(?:const )?(\*k?|[\w.]*pointer_type\()?(?:\w+\.)*(\w+?)(?:_t)?\s*(\*|\))?", text)
    if not found or text.startswith("torch."):
        return ""
    dtype = _SPELLINGS.get(_PYTHON_TYPES.get(found[2], found[2]))
    return "*" * bool(found[1] or found[3]) + dtype.name if dtype else ""


class MockTensor(NamedTuple):
    """What a dtype stands for in `warmup`: an aligned tensor."""

    dtype: Any

    def data_ptr(self) -> int:
        return 0


def _grid_function(blocks: list[str]) -> Callable[[dict[str, Any]], list[int]]:
    """These names mean the same in Python as in op.yaml."""
    functions = {"cdiv": cdiv, "next_power_of_2": next_power_of_2, "min": min, "max": max, "__builtins__": {}}

    def sizes(named: dict[str, Any]) -> list[int]:
        try:
            return [eval(size, functions, named) for size in blocks]
        except (NameError, SyntaxError, TypeError) as error:
            raise ArgumentError(f"the grid {blocks} is no arithmetic on the kernel's integers: {error}") from None

    return sizes


def _heuristics_of(layer: Any) -> list[str]:
    """The names that a kernel's decorators work out from the arguments."""
    own = list(layer.values) if is_a(layer, "Heuristics") else []
    return own + (_heuristics_of(layer.fn) if hasattr(layer, "fn") else [])


class KernelInterface:
    """What `kernel[grid](...)` needs of a kernel, or of a decorator around one."""

    arg_names: list[str]
    base_fn: Any  # The plain function.

    def run(self, /, *arguments: Any, grid: Any, warmup: Any, **keywords: Any) -> Any:
        raise NotImplementedError

    def warmup(self, /, *arguments: Any, grid: Any = None, **keywords: Any) -> Any:
        """Builds the kernel for these arguments, and launches nothing."""
        tensors = [MockTensor(each) if str(type(each)) == "<class 'torch.dtype'>" else each for each in arguments]
        return self.run(*tensors, grid=grid, warmup=True, **keywords)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        launch = functools.partial(self.run, grid=grid, warmup=False)
        torch = sys.modules.get("torch")
        # After a break in its graph, torch.compile would still trace each function that the launch calls.
        if torch and (torch.compiler.is_compiling() or torch._C._dynamo.eval_frame.get_eval_frame_callback()):
            return torch.compiler.disable(launch)
        return launch

    def export(
        self,
        folder: str | os.PathLike[str],
        /,
        *arguments: Any,
        grid: Any,
        require: str | Sequence[str] = (),
        reference: Callable[..., Any] | None = None,
        **keywords: Any,
    ) -> Path:
        """Launches the kernel once, writes it into a new folder as an operator, and gives the path of a spec for it.

        A `grid` of text, as in "cdiv(n, BLOCK)", lets the operator serve any sizes that meet `require`.
        """
        from tilecast.capture.export import Wishes, export  # It imports PyTorch.

        sizes = [grid] if isinstance(grid, str) else grid
        blocks = list(map(str, sizes)) if not callable(grid) and any(isinstance(each, str) for each in sizes) else []
        launched = _grid_function(blocks) if blocks else grid
        wishes = Wishes(blocks, [require] if isinstance(require, str) else require, reference, _heuristics_of(self))
        return export(self.base_fn, Path(folder).absolute(), lambda: self[launched](*arguments, **keywords), wishes)


class JITFunction(KernelInterface):
    """A kernel, or a function that kernels call. `version`, `noinline`, `repr` and `launch_metadata` have no effect."""

    def __init__(
        self,
        fn: Callable[..., Any],
        version: Any = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Any = None,
        launch_metadata: Any = None,
        *,
        per_thread: bool = False,
    ) -> None:
        try:
            self._text = source_of(fn).text
        except (OSError, TypeError) as error:
            raise BuildError(f"the text of {fn!r} cannot be read: define it in a file or a notebook") from error
        functools.update_wrapper(self, fn, updated=())
        self.fn = self.base_fn = fn
        self.debug, self.per_thread = debug, per_thread
        self.signature = inspect.signature(fn)
        self.arg_names = list(self.signature.parameters)
        excluded = [set(names or ()) for names in (do_not_specialize, do_not_specialize_on_alignment)]
        self.params = []
        for number, (name, parameter) in enumerate(self.signature.parameters.items()):
            text = _annotation_text(parameter.annotation)
            is_excluded = (not names.isdisjoint((number, name)) for names in excluded)
            declared = Parameter(number, name, "constexpr" in text, _annotated_type(text), *is_excluded)
            self.params.append(declared._replace(is_const=bool(re.search(r"\bconst\b|^\*k", text))))
        self._run_time = bytes(not parameter.is_constexpr for parameter in self.params)
        self._defaults = [(name, parameter.default) for name, parameter in self.signature.parameters.items()]
        self._shared_names = [name for name in self.arg_names if name in OPTIONS]  # By keyword, these are options too.
        self._specialisations: dict[tuple[Any, ...], CompiledKernel] = {}
        adopt_autotuner()

    @property
    def src(self) -> str:
        return self._text

    def _unsafe_update_src(self, text: str) -> None:
        """Triton's way to replace a kernel's text."""
        self._text = text
        self._specialisations.clear()

    def run(self, /, *arguments: Any, grid: Any, warmup: Any, **keywords: Any) -> CompiledKernel:
        options = keywords.copy()
        values = [*arguments]
        for name, default in self._defaults[len(arguments) :]:
            values.append(options.pop(name, default))
        for name in self._shared_names:
            if name in keywords:
                options[name] = keywords[name]
        key: list[Any] = [len(values), len(options), *options]
        passed: list[Any] = []
        add_values([*values, *options.values()], self._run_time, key, passed)

        compiled = self._specialisations.get(whole_key := tuple(key))
        for scope, name, value in compiled.globals if compiled else ():
            if scope.get(name) is not value:
                compiled = None
        if compiled is None:
            compiled = self._specialisations[whole_key] = self._specialise(arguments, keywords, options)
        if not warmup:
            sizes = grid(dict(zip(self.arg_names, values))) if callable(grid) else grid  # noqa: B905
            if not hasattr(sizes, "__len__") or not 0 < len(sizes) <= 3:
                raise ArgumentError(
                    f"{self.fn.__name__}: a grid is a tuple of 1 to 3 sizes, such as (4,), not {sizes!r}"
                )
            compiled.launch(sizes, passed)
        elif warmup is not UNBUILT:
            compiled.build()
        return compiled

    def _specialise(self, arguments: Any, keywords: dict[str, Any], options: dict[str, Any]) -> CompiledKernel:
        title = self.fn.__name__
        for name in keywords:
            if name not in self.arg_names and not is_option(name):
                raise ArgumentError(f"{title} has no parameter '{name}'{hint(name, [*self.arg_names, *OPTIONS])}")
        for parameter in self.signature.parameters.values():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise ArgumentError(f"{title}: a kernel that is launched cannot take '{parameter}'; pass a tuple")
        try:
            launch = sort_arguments(self, bind(self, arguments, keywords), keywords)
        except UnrecordableError as error:
            raise ArgumentError(f"{title}: {error}") from None

        def relaunch(grid: Any) -> Callable[..., Any]:
            """A parameter that was an option stays one, though it now comes by position."""

            def call(*values: Any) -> CompiledKernel:
                return self.run(grid=grid, warmup=False, **options | dict(zip(self.arg_names, values, strict=False)))

            return call

        return CompiledKernel(launch, relaunch)

    def __call__(self, *_arguments: Any, **_keywords: Any) -> Any:
        name = self.fn.__name__
        raise Error(f"{name} runs on the GPU: launch it as {name}[grid](...), or call it from another kernel")

    def __repr__(self) -> str:
        return f"<tilecast.jit {self.fn.__module__}.{self.fn.__qualname__}>"


def jit(fn: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Makes a function a kernel, to launch as `kernel[grid](...)`. The options are those of `triton.jit`."""
    return functools.partial(jit, **options) if fn is None else JITFunction(fn, **options)
