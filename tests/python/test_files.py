"""Odd names and paths stay text, and a full disk or a kill loses nothing that was there."""

import json
import os
import shutil
import signal
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

from commands import OPERATORS, SIMULATOR, tilecast, write_spec
from tilecast.command import executable

ODD = "../é \"'\\ */ <b>&amp; %s%n {x} $0 ??/\n#error\t\u2028 \\"
INCLUDE = Path(__file__).parents[2] / "runtime/include"


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A tuned spec whose paths, model and string constant are all odd, and its report."""
    folder = tmp_path_factory.mktemp("odd") / "mes modèles #1 $x"
    operator = shutil.copytree(OPERATORS / "planted", folder / "mon opérateur")
    (operator / "planted.tl").rename(operator / 'é "q".tl')
    text = (operator / "op.yaml").read_text().replace("planted.tl:", 'é \\"q\\".tl:')
    text = text.replace("arguments:\n", "arguments:\n  extra: {when: note == 'other', dtype: f32, shape: [1]}\n")
    (operator / "op.yaml").write_text(text.replace("constants:\n", "constants:\n  note: plain\n"))
    kernel = {"op": "./mon opérateur", "with": {"note": [ODD, "other"]}, "sweep": {"block": [128, 1024], "unused": 0}}
    spec = folder / "modèle un.yaml"
    spec.write_text(json.dumps({"model": ODD, "targets": ["sm_90a"], "kernels": {"class": kernel}}))
    return spec, json.loads(tilecast("tune", spec, "--json", *SIMULATOR).stdout)


def texts(value):
    if isinstance(value, str):
        return [value]
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [text for item in items for text in texts(item)]


def test_json_gives_names_back(odd):
    spec, report = odd
    bundle = spec.with_name("été 1.tcb")
    assert "warning" not in tilecast("build", spec, "-o", bundle).stderr
    described = texts(json.loads(tilecast("inspect", bundle, "--json").stdout))
    assert ODD in described and ODD in texts(report)
    assert any("block=1024" in text for text in described)
    for line in (spec.with_suffix(".tuning") / "log.jsonl").read_text().split("\n")[:-1]:
        assert json.loads(line)["kernel"] == "class"
    assert json.loads(tilecast("bench", spec, "--json", *SIMULATOR).stdout)["results"]


def test_page_shows_names_as_text(odd):
    tags, shown = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = shown.append
    parser.feed((odd[0].with_suffix(".tuning") / "report.html").read_text())
    assert "b" not in tags and any(ODD in text for text in shown)


def test_emitted_files_stay_in_their_folder_and_hold_no_odd_name(odd, tmp_path):
    tilecast("build", odd[0], "-o", tmp_path / "out.tcb", "--emit", "ptx", "--emit-dir", tmp_path / "é 1")
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "out.tcb"]
    assert files and all(path.parent == tmp_path / "é 1" for path in files)
    for path in files:
        assert path.name.isascii() and path.name.isprintable() and " " not in path.name
        assert path.read_text().isascii() and "#error" not in path.read_text()


def test_header_compiles(odd, tmp_path):
    header, source = tmp_path / "modèle un.h", tmp_path / "modèle un.c"
    tilecast("build", odd[0], "-o", tmp_path / "out.tcb", "--ptx-only")
    tilecast("embed", tmp_path / "out.tcb", "-o", source, "--header", header, "--name", ODD)
    flags = ["-std=c11", "-Wall", "-Werror", "-fsyntax-only", f"-I{INCLUDE}"]
    subprocess.run([os.environ.get("CC", "cc"), *flags, "-include", header, source], check=True)


def test_depfile_names_each_input(odd, tmp_path):
    tilecast("build", odd[0], "-o", tmp_path / "a b.tcb", "--ptx-only", "--depfile", tmp_path / "rule")
    rule = (tmp_path / "rule").read_text()
    assert "a\\ b.tcb:" in rule and "mes\\ modèles\\ \\#1\\ $$x/mon\\ opérateur/op.yaml" in rule


def with_room(kib, how, *words):
    """Runs the command where no file can grow past a size. A write there fails, or kills the process midway."""
    script = f"ulimit -c 0 -f {kib}; trap '{'' if how == 'full' else '-'}' XFSZ; exec \"$@\""
    command = ["bash", "-c", script, "bounded", executable(), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=100)
    if how == "full":
        assert done.returncode == 1 and "cannot write" in done.stderr and "File too large" in done.stderr, done.stderr
    else:
        assert done.returncode in (1, -signal.SIGXFSZ), done.stderr


def contents(folder, how):
    """Only a kill may leave a temporary file behind."""
    paths = [path for path in folder.rglob("*") if path.is_file() and (how == "full" or path.suffix != ".tmp")]
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize("how", ["full", "killed"])
@pytest.mark.parametrize("words", [[], ["--ptx-only"]])
def test_failed_build_changes_nothing(tmp_path, how, words):
    bundle = tmp_path / "out.tcb"
    tilecast("build", write_spec(tmp_path, "affine", "width: 8"), "-o", bundle, "--ptx-only")
    spec = write_spec(tmp_path, "affine", "width: 16")
    before = contents(tmp_path, how)
    with_room(1, how, "build", spec, "-o", bundle, *words)
    assert contents(tmp_path, how) == before


@pytest.mark.parametrize("how", ["full", "killed"])
@pytest.mark.parametrize("stage", ["log", "winners"])
def test_failed_tune_keeps_the_winners_and_the_log(tmp_path, how, stage):
    spec = write_spec(tmp_path, "planted", more="sweep: {block: [128], unused: 0}")
    tilecast("tune", spec, *SIMULATOR)
    log = spec.with_suffix(".tuning") / "log.jsonl"
    if stage == "log":
        write_spec(tmp_path, "planted", more="sweep: {block: [128, 1024], unused: 0}")
    before = contents(tmp_path, how)
    logged = before.pop(log)
    with_room(len(logged) // 1024 + 1 if stage == "log" else 0, how, "tune", spec, "--ptx-only", *SIMULATOR)
    after = contents(tmp_path, how)
    assert after.pop(log).startswith(logged) and after == before
    (run,) = json.loads(tilecast("tune", spec, "--json", *SIMULATOR).stdout)["runs"]
    assert run["resumed"] > 0 and (run["measured"] > 0) == (stage == "log")
