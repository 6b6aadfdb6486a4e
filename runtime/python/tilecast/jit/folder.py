"""One specialisation of a kernel as the texts of an operator's folder.

The operator's arguments are the grid and then the pointers and scalars, with no relation among their sizes. Its kernel
is an entry that has the name of the user's, and calls it with the constants written out:

    @triton.jit
    def add(p0_x, p1_n):
        captured_kernel(x=p0_x, n=p1_n, BLOCK=1024)
"""

import json
import re
from typing import Any

from tilecast.capture.arguments import DIVISOR, LONGEST_NAME, Arguments
from tilecast.capture.dialects import tree_of
from tilecast.capture.options import OPTIONS
from tilecast.capture.sources import ENDING, Sources
from tilecast.errors import ArgumentError

SPEC = "spec.yaml"
GRID = ("grid_x", "grid_y", "grid_z")
MOST_PASSED = 64 - len(GRID)  # An operator's limit.


class Folder:
    def __init__(self, launch: Arguments) -> None:
        self._launch = launch
        self.name = re.sub(r"\W|^(?=\d)", "_", tree_of(launch.function).name, flags=re.ASCII)
        passed = [name for name in launch.given if not self._is_one(name)]
        if len(passed) > MOST_PASSED:
            raise ArgumentError(f"{self.name} has {len(passed)} pointers and scalars, but a launch takes {MOST_PASSED}")
        # The operator's name for each. The number keeps `n` and `N` apart, and both from the names of op.yaml.
        self.arguments = {
            name: re.sub(r"\W", "_", f"p{i}_{name[:LONGEST_NAME]}", flags=re.ASCII) for i, name in enumerate(passed)
        }
        self.sources = Sources(launch.semantics)
        self._entry = self._add_entry()

    def _is_one(self, name: str) -> bool:
        scalar = self._launch.scalars.get(name)
        return bool(scalar and scalar.specialised and scalar.value == 1)

    def _maps(self) -> dict[str, str]:
        names = [name for name, group in self._launch.groups.items() if group.is_map]
        return {name: f"map{index}" for index, name in enumerate(names)}

    def _add_entry(self) -> str:
        launch, sources = self._launch, self.sources
        home = sources.add_function(launch.function, launch.decorator)
        entry = sources.new_template("entry", "entry")
        entry.bindings["captured"] = f"from {home.name} import {tree_of(launch.function).name} as captured_kernel"
        maps = self._maps()

        def spell(name: str) -> str:
            if name in launch.groups:
                kind, items, is_map = launch.groups[name]
                return maps[name] if is_map else sources.spell_tuple(entry, kind, [spell(item) for item in items])
            if name in launch.constants:
                return sources.spell_argument(entry, name, launch.constants[name])
            is_unsigned = name in launch.scalars and launch.scalars[name].dtype == "u64"
            return self.arguments.get(name, "1") + ".to(triton.language.uint64)" * is_unsigned

        name = f"{self.name}_" if self.name in ("triton", "captured_kernel") else self.name
        passed = [own + ": triton.language.const" * (each in launch.read_only) for each, own in self.arguments.items()]
        parameters = ", ".join([*passed, *maps.values()])
        call = f"captured_kernel({', '.join(f'{each}={spell(each)}' for each in launch.parameters)})"
        entry.functions[name] = (None, f"{launch.decorator}def {name}({parameters}):\n    {call}\n")
        return f"{entry.name}{ENDING}:{name}"

    def _declaration(self, name: str) -> dict[str, str]:
        """Writing is allowed, but for a tensor map's sake: it demands more of a tensor that is written."""
        launch = self._launch
        if name in launch.scalars:  # The runtime's integers are signed.
            return {"scalar": launch.scalars[name].dtype.replace("u64", "i64")}
        is_mapped = any(launch.groups[each].items[0] == name for each in self._maps())
        role = "in" if is_mapped and name not in launch.written else "in_place"
        return {"role": role, "dtype": launch.pointers[name].dtype, "shape": "any", "strides": "any"}

    def _facts(self, addresses: dict[str, int]) -> list[str]:
        facts = []
        for name, argument in self.arguments.items():
            pointer, scalar = self._launch.pointers.get(name), self._launch.scalars.get(name)
            if pointer and pointer.specialised and addresses[name] % DIVISOR == 0:
                facts.append(f"address({argument}) % {DIVISOR} == 0")
            if scalar and scalar.specialised and scalar.value % DIVISOR == 0:
                facts.append(f"{argument} % {DIVISOR} == 0")
        return facts

    def _map(self, name: str) -> dict[str, Any]:
        launch = self._launch
        base, shape, strides, box, _padding = launch.groups[name].items
        sizes, steps = (
            [self.arguments.get(item, 1) for item in launch.groups[part].items] for part in (shape, strides)
        )
        return {"tensor_map": self.arguments[base], "shape": sizes, "strides": steps, "box": launch.constants[box]}

    def files(self, addresses: dict[str, int]) -> dict[str, str]:
        launch = {"kernel": self._entry, "grid": GRID}
        launch |= {OPTIONS[name]: value for name, value in self._launch.options.items()}
        maps = {"args": {argument: self._map(name) for name, argument in self._maps().items()}}
        arguments = {axis: {"scalar": "i64"} for axis in GRID}
        arguments |= {argument: self._declaration(name) for name, argument in self.arguments.items()}
        operator = {
            "version": 2,
            "arguments": arguments,
            "require": [
                {"that": fact, "else": "an argument changed during the call"} for fact in self._facts(addresses)
            ],
            "reference": {"launch": launch | maps},
        }
        spec = {"model": "jit", "kernels": {self.name[:LONGEST_NAME]: {"op": "./"}}}
        return self.sources.files() | {"op.yaml": json.dumps(operator, indent=1), SPEC: json.dumps(spec)}

    def with_own_places(self, message: str) -> str:
        """The compiler and the simulator name places in the copies. This names them in the program's files."""
        templates = self.sources.templates()

        def replace(found: re.Match[str]) -> str:
            place = found[1] in templates and templates[found[1]].place_of(int(found[2]), int(found[4] or 0))
            return f"{place[0]}:{place[1]}" + f":{place[2]}" * bool(found[4]) if place else found[0]

        entry = re.escape(self._entry.partition(":")[0])
        message = re.sub(rf"\n{entry}:\d+:\d+: note: .*(\n\s.*)*", "", message)
        message = re.sub(r"\nnote: in variant 'reference' .*", "", message)
        for name, own in self.arguments.items():
            message = message.replace(f"'{own}'", f"'{name}'")
        for name, cause in (each for template in templates.values() for each in template.unspelled.items()):
            message = re.sub(rf"'{re.escape(name)}' is not defined.*", cause.replace("\\", ""), message)
        return re.sub(r"(\w+\.tl):(\d+)(:(\d+))?", replace, message)
