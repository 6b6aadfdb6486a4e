"""The code keeps to what the contributors' pages say of it."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tilecast.command import executable

ROOT = Path(__file__).parents[2]
SEARCHED = ["gen", "runtime", "runtime/src", "runtime/include"]
SOURCES = sorted(path.relative_to(ROOT) for top in ("gen", "runtime") for path in (ROOT / top).rglob("*.[ch]"))


def flow():
    """The first table of the tree."""
    section = (ROOT / "docs/architecture.md").read_text().partition("## The tree")[2]
    table = section.split("|---|---|\n")[1].partition("\n\n")[0]
    return [Path(name) for name in re.findall(r"^\| `(.+?)`", table, re.MULTILINE)]


def included_by(path):
    for name in re.findall(r'^#include "(.+\.h)"', (ROOT / path).read_text(), re.MULTILINE):
        found = [Path(folder, name) for folder in (path.parent, *SEARCHED) if (ROOT / folder / name).exists()]
        assert found, f"{path} includes {name}, which is nowhere"
        yield found[0]


def test_a_folder_includes_only_those_above_it():
    places = flow()

    def rank(path):
        assert path in places or path.parent in places, f"docs/architecture.md does not list {path.parent}"
        return places.index(path if path in places else path.parent)

    upward = [(str(path), str(used)) for path in SOURCES for used in included_by(path) if rank(used) > rank(path)]
    assert not upward
    assert {rank(path) for path in SOURCES} == set(range(len(places)))


def test_the_compiler_knows_no_bundle_and_only_its_back_end_writes_instructions():
    instruction = re.compile(r'"[^"\n]*\b(?:ld|st|cp|atom|bar|fence|mma|wgmma|shfl|griddepcontrol)\.[a-z]')
    compiler = [path for path in SOURCES if path.is_relative_to("gen/compiler")]
    assert not [path for path in compiler for used in included_by(path) if used.is_relative_to("runtime/src")]
    texts = {path: re.sub(r"//.*|#include \".*", "", (ROOT / path).read_text()) for path in compiler}
    writers = {path.parent.name for path, text in texts.items() if instruction.search(text) or "<llvm" in text}
    assert writers == {"nvptx"}


def test_the_walk_through_the_compiler_shows_real_dumps(tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/compiler.md").read_text(), re.DOTALL)
    (tmp_path / "shift.py").write_text(dict(blocks)["python"])
    subprocess.run([executable(), *shlex.split(dict(blocks)["sh"])[1:]], cwd=tmp_path, check=True)
    dump = (tmp_path / "shift.ir").read_text()
    excerpts = [part for kind, text in blocks if kind == "ir" for part in text.split("  ...\n")]
    assert len(excerpts) > 3
    assert [part for part in excerpts if part not in dump] == []


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
