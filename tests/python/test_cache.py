"""tilecast.build and its cache."""

import os
import select
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import tilecast
from tilecast import command

ONES = np.ones((1, 6), np.float32)


@pytest.fixture
def spec(toy_folder, tmp_path):
    """A copy that a test may edit, at a path that a Make rule has to escape."""
    return shutil.copytree(toy_folder, tmp_path / "mes opérateurs #\u00a01") / "spec.yaml"


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Gives the test an empty cache, and a function that counts the command's runs."""
    log, wrapper = tmp_path / "runs", tmp_path / "counted"
    log.touch()
    wrapper.write_text(f'#!/bin/sh\necho >> "{log}"\nexec "{command.executable()}" "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("TILECAST_COMMAND", str(wrapper))
    monkeypatch.setenv("TILECAST_CACHE", str(tmp_path / "cache"))
    return lambda: len(log.read_text())


def build(spec):
    return tilecast.build(spec, targets=["sm_90a"], device="sim")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_a_change_to_any_source_rebuilds(spec, builds):
    assert build(spec).affine(ONES).max() == 2
    (spec.parent / "affine/affine.tl").touch()
    assert (build(spec).affine(ONES).max(), builds()) == (2, 1)
    edit(spec.parent / "affine/affine.tl", "* scale", "* scale + 10")
    assert (build(spec).affine(ONES).max(), builds()) == (12, 2)
    edit(spec.parent / "affine/op.yaml", "default: 2", "default: 3")
    assert (build(spec).affine(ONES).max(), builds()) == (13, 3)
    edit(spec, "width: 6", "width: 6, scale: 4")
    assert (build(spec).affine(ONES).max(), builds()) == (14, 4)


def test_a_new_tuning_file_is_read(spec, builds):
    build(spec)
    spec.with_suffix(".tuning").mkdir()
    (spec.with_suffix(".tuning") / "gpu.sm_90a.yaml").write_text("version: 99")
    with pytest.raises(tilecast.BuildError, match=r"gpu\.sm_90a\.yaml"):
        build(spec)


def import_offset(spec, statement):
    edit(spec.parent / "affine/affine.tl", "* scale", "* scale + OFFSET")
    edit(spec.parent / "affine/affine.tl", "import triton\n", f"import triton\n{statement}\n")


def test_a_new_file_that_an_import_prefers_rebuilds(spec, builds):
    import_offset(spec, "try:\n    from extra import OFFSET\nexcept ImportError:\n    OFFSET = 0")
    assert build(spec).affine(ONES).max() == 2
    for offset, name in enumerate(["extra.py", "extra/__init__.py", "extra.tl"], start=1):
        (spec.parent / "affine" / name).parent.mkdir(exist_ok=True)
        (spec.parent / "affine" / name).write_text(f"OFFSET = {offset}\n")
        assert [build(spec).affine(ONES).max() for _ in range(2)] == [2 + offset] * 2
    assert builds() == 4


@pytest.mark.parametrize("linked", ["affine", "affine/affine.tl"])
def test_a_link_that_leads_elsewhere_rebuilds(spec, builds, tmp_path, linked):
    copies = [shutil.copytree(spec.parent, tmp_path / name) for name in ("first", "second")]
    edit(copies[1] / "affine/affine.tl", "* scale", "* scale + 10")
    link = spec.parent / linked
    link.rename(tmp_path / "original")
    for copy, expected in zip(copies, (2, 12), strict=True):
        link.unlink(missing_ok=True)
        link.symlink_to(copy / linked)
        assert build(spec).affine(ONES).max() == expected


def test_a_relative_templates_folder_follows_the_working_directory(spec, builds, tmp_path, monkeypatch):
    import_offset(spec, "from extra import OFFSET")
    monkeypatch.setenv("TILECAST_TEMPLATES", "templates")
    for offset in (1, 2):
        templates = tmp_path / str(offset) / "templates"
        for part in ("language", "_tools"):
            shutil.copytree(command.HOME / "share/tilecast/templates" / part, templates / part)
        (templates / "extra.tl").write_text(f"OFFSET = {offset}\n")
        monkeypatch.chdir(templates.parent)
        assert build(spec).affine(ONES).max() == 2 + offset


def test_a_file_that_is_replaced_during_a_build_is_read_by_the_next(spec, builds, tmp_path):
    template = spec.parent / "affine/affine.tl"
    (tmp_path / "newer").write_text(template.read_text().replace("* scale", "* scale + 10"))
    edit(tmp_path / "counted", "exec ", "")
    with (tmp_path / "counted").open("a") as wrapper:
        wrapper.write(f'mv "{tmp_path}/newer" "{template}" 2>/dev/null || true\n')
    assert [build(spec).affine(ONES).max() for _ in range(2)] == [2, 12]


def test_the_entries_that_were_used_longest_ago_are_evicted(spec, builds, monkeypatch):
    def scaled(scale):
        return build({"kernels": {"k": {"op": spec.parent / "affine", "with": {"width": 6, "scale": scale}}}})

    first, second = scaled(31), scaled(32)
    used = sum(max(file.stat().st_size, 4096) for file in first.path.parents[1].glob("*/*") if file.suffix != ".lock")
    monkeypatch.setenv("TILECAST_CACHE_LIMIT", f"{used // 1024 + 2} KiB")
    abandoned = first.path.with_name("killed.tmp")
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    scaled(31)
    third = scaled(33)
    assert [file.exists() for file in (first.path, second.path, third.path, abandoned)] == [True, False, True, False]
    assert (second.k(ONES).max(), scaled(32).k(ONES).max(), builds()) == (32, 32, 4)
    monkeypatch.setenv("TILECAST_CACHE_LIMIT", "plenty")
    with pytest.raises(tilecast.BuildError, match="TILECAST_CACHE_LIMIT"):
        scaled(34)


FORKS_WHILE_BUILDING = """
import os, sys, threading, time, tilecast
threading.Thread(target=tilecast.build, args=sys.argv[1:2], kwargs={"targets": "sm_90a", "device": "sim"}).start()
while not os.path.exists(sys.argv[2]):
    time.sleep(0.01)
if not os.fork():
    print(tilecast.build(sys.argv[1], targets="sm_90a", device="sim").checksum, flush=True)
    sys.stdin.read()
os._exit(0)
"""


def test_a_builder_that_forks_and_dies_blocks_nobody_and_leaves_no_folder(spec, builds, tmp_path):
    started = tmp_path / "started"
    edit(tmp_path / "counted", "exec ", f'[ -e "{started}" ] || {{ touch "{started}"; exec sleep 5; }}\nexec ')
    words = [sys.executable, "-c", FORKS_WHILE_BUILDING, spec, started]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as builder:
        assert select.select([builder.stdout], [], [], 60)[0]
        assert int(builder.stdout.readline()) == build(spec).checksum
    assert not [path for path in (tmp_path / "cache").glob("*/*/*") if path.is_dir()]


def test_going_back_finds_the_earlier_bundle(spec, builds):
    first = build(spec)
    edit(spec.parent / "affine/affine.tl", "* scale", "/ scale")
    assert build(spec) is not first
    edit(spec.parent / "affine/affine.tl", "/ scale", "* scale")
    assert (build(spec), builds()) == (first, 2)


@pytest.mark.parametrize("damaged", ["bundles/*.tcb", "requests/*.json"])
def test_a_damaged_entry_is_rebuilt(spec, builds, tmp_path, damaged):
    build(spec)
    (entry,) = (tmp_path / "cache").glob(f"*/{damaged}")
    entry.write_bytes(entry.read_bytes()[:40])
    assert (build(spec).affine(ONES).max(), builds()) == (2, 2)


def test_eight_processes_build_once(spec, builds):
    script = "import sys, tilecast; print(tilecast.build(sys.argv[1], targets='sm_80').checksum)"
    processes = [subprocess.Popen([sys.executable, "-c", script, spec], stdout=subprocess.PIPE) for _ in range(8)]
    checksums = {int(process.communicate()[0]) for process in processes}
    assert (len(checksums), builds()) == (1, 1)


def test_a_mapping_is_a_spec_with_paths_from_the_working_directory(spec, builds, monkeypatch):
    monkeypatch.chdir(spec.parent)
    constants = {"width": np.int64(6), "dtype": (np.float32, torch.bfloat16), "scale": 1e-20}
    for _ in range(2):
        bundle = build({"kernels": {"tiny": {"op": "./affine", "with": constants}}})
    assert (bundle.tiny(ONES).max(), len(bundle.tiny.specialisations), builds()) == (np.float32(1e-20), 2, 1)


def test_kernel_builds_once_for_each_set_of_constants(spec, builds, device):
    op = str(spec.parent / "affine")
    for width in (3, 5, 3):
        assert tilecast.kernel(op, width=width)(torch.ones(1, width, device=device)).sum() == 2 * width
    assert builds() == 2


def test_kernel_takes_a_relative_path_from_the_working_directory_of_each_call(spec, builds, device, monkeypatch):
    other = shutil.copytree(spec.parent, spec.parent.with_name("other"))
    edit(other / "affine/op.yaml", "default: 2", "default: 3")
    for folder, scale in ((spec.parent, 2), (other, 3)):
        monkeypatch.chdir(folder / "affine")
        assert tilecast.kernel(".", width=1)(torch.ones(1, 1, device=device)).item() == scale


def test_a_bundle_stays_loaded_until_its_last_holder_closes_it(spec, builds):
    edit(spec, "width: 6", "width: 6, scale: 21")
    first = build(spec)
    second = tilecast.load(first.path, device="sim")
    first.close()
    assert second.affine(ONES).max() == 21
    second.close()
    with pytest.raises(tilecast.Error, match="closed"):
        second.affine(ONES)
    assert (build(spec).affine(ONES).max(), builds()) == (21, 1)


def test_no_close_takes_a_kernel_from_the_package(spec, builds, device):
    op = str(spec.parent / "affine")
    for _ in range(3):
        tilecast.kernel(op, width=9).bundle.close()
    assert tilecast.kernel(op, width=9)(torch.ones(1, 9, device=device)).sum() == 18


def test_errors_carry_the_command_s_message(spec, builds):
    edit(spec, "width", "widht")
    with pytest.raises(tilecast.BuildError, match=r"(?s)spec.yaml:3:\d+.*width"):
        build(spec)
    with pytest.raises(tilecast.BuildError, match=r"no spec minimax.*minimax-m2"):
        build("minimax")


def test_a_cache_that_cannot_be_written_says_how_to_move_it(spec, monkeypatch):
    monkeypatch.setenv("TILECAST_CACHE", os.fspath(spec / "below a file"))
    with pytest.raises(tilecast.BuildError, match="TILECAST_CACHE"):
        build(spec)


@pytest.mark.parametrize("variable", ["TILECAST_CACHE", "XDG_CACHE_HOME"])
def test_a_tilde_in_the_cache_s_path_is_the_home_folder(spec, tmp_path, monkeypatch, variable):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TILECAST_CACHE", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv(variable, "~/kernels")
    tilecast.build(spec)
    assert list((tmp_path / "home" / "kernels").rglob("*.tcb"))
    monkeypatch.setenv(variable, "~no-such-user/kernels")
    with pytest.raises(tilecast.BuildError, match="no home folder"):
        tilecast.build(spec)


@pytest.mark.gpu
def test_a_build_during_capture_is_refused(spec, builds):
    x = torch.ones(1, 7, device="cuda")
    with pytest.raises(tilecast.BuildError, match="CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        tilecast.kernel(str(spec.parent / "affine"), width=7)(x + 1)
    assert builds() == 0
