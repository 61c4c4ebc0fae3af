"""Whatever ran before retarget still runs after it, and nothing is lost or widened."""

import base64
import contextlib
import csv
import hashlib
import json
import os
import shutil
import struct
import subprocess
import sys

import pytest

from support.harness import eventually
from support.hosts import LIBRARY, TOOLS, build_host, old_module, older_ptxas, ptx_entry, registered, retarget
from support.installs import SITE, wheel
from support.samples import OLD, cubin, docker_files, fatbin, tar, write_tree, zip_of

IN_PLACE = ("--arch", 90, "--in-place")
STRANGER = 12345


@pytest.fixture
def app(probe):
    return build_host(probe.folder / "dir/app", [old_module()])


def install_as_advised(probe, major):
    folder = probe.home / f".local/share/gpuprobe/cuda-{major}/nvidia/cuda_nvcc/bin"
    folder.mkdir(parents=True)
    (folder / "ptxas").symlink_to(older_ptxas(major))


def with_toolkit(probe, *words):
    return probe("retarget", *words, env={"PATH": f"{TOOLS}:/usr/bin:/bin"})


def test_code_that_would_stop_an_older_driver_is_refused(probe, app):
    before = app.read_bytes()
    result = probe.plain("retarget", app, *IN_PLACE, "--ptxas", TOOLS / "ptxas")
    assert (result.status, app.read_bytes()) == (2, before)
    assert "pip install --target ~/.local/share/gpuprobe/cuda-11 nvidia-cuda-nvcc-cu11" in result.err
    assert "--driver 580" in result.err


def test_each_gpu_gets_a_ptxas_that_its_oldest_driver_accepts(probe, app):
    install_as_advised(probe, 11)
    install_as_advised(probe, 12)
    result = with_toolkit(probe, app, "--arch", "A100,H100,B200", "--in-place")
    releases = {one["arch"]: one["ptxas_cuda_version"][:2] for one in result.report["retarget"]["compilers"]}
    assert releases == {"sm_80": "11", "sm_90": "11", "sm_100": "12"}
    assert "driver 450 or later on sm_80" in result.report["summary"]
    for gpu, driver in (("A100", 450), ("H100", 520), ("B200", 570)):
        after = probe("scan", app, "--arch", gpu, "--driver", driver)
        assert (after.status, after.verdicts) == (0, {str(app): "native"})


def test_newer_ptx_never_ran_on_the_older_drivers(probe):
    app = build_host(probe.folder / "app", [old_module(isa=(9, 0))])
    assert retarget(probe, app, *IN_PLACE, driver=None).status == 0


def run_report(probe, *files, driver=None):
    report = {**probe("scan", *files, "--arch", 90, "--no-redact").report, "command": "run"}
    if driver:
        report["driver"] = probe("init", "--runs", 1, fake=f"driver={driver}").report["driver"]
    return probe.write("run.json", json.dumps(report))


def test_the_driver_of_a_report_counts(probe, app):
    words = ["--in-place", "--ptxas", TOOLS / "ptxas"]
    refused = probe.plain("retarget", run_report(probe, app, driver=12020), *words)
    assert (refused.status, "nvidia-cuda-nvcc-cu12" in refused.err) == (2, True)
    assert probe("retarget", run_report(probe, app, driver=13000), *words).status == 0


@pytest.mark.parametrize(
    "images,arch,added",
    [
        ([ptx_entry(arch=75)], "80", "cubin80"),
        ([ptx_entry(arch=75), ptx_entry(arch=86, isa=(7, 1))], "80", "cubin80 cubin86"),
        ([ptx_entry(arch=75), ptx_entry(arch=86, isa=(7, 1))], "80,86", "cubin80 cubin86"),
        ([ptx_entry(arch=75), ptx_entry(arch=89, isa=(7, 8)), ptx_entry(arch=90, isa=(7, 8))], "86", "cubin86 cubin89"),
        ([ptx_entry(arch=75), cubin(86), ptx_entry(arch=89, isa=(7, 8))], "80", "cubin80"),
        ([ptx_entry(arch=75), ptx_entry(arch=121, isa=(8, 8))], "120", "cubin120 cubin121"),
    ],
)
def test_a_later_gpu_keeps_its_better_ptx(probe, images, arch, added):
    app = build_host(probe.folder / "app", [fatbin(*images)])
    (before,) = registered(app)
    assert retarget(probe, app, "--arch", arch, "--in-place").status == 0
    assert registered(app) == [f"{added} {before}"]


def test_no_cubin_is_added_if_that_of_the_later_gpu_fails(probe):
    app = build_host(probe.folder / "app", [fatbin(ptx_entry(), ptx_entry("FAIL", arch=86, isa=(7, 1)))])
    assert retarget(probe, app, "--arch", 80, "--in-place").status == 1
    assert registered(app) == ["ptx75 ptx86"]


def test_of_two_runs_at_once_none_undoes_the_other(probe, app):
    """Both have checked their new files by the time that they ask for the lock."""
    hold = "import fcntl, os, sys; fcntl.flock(os.open(sys.argv[1], 0), fcntl.LOCK_EX); print(flush=True); input()"
    holder = subprocess.Popen([sys.executable, "-c", hold, app.parent], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    holder.stdout.readline()
    words = ["retarget", app, "--in-place", "--driver", 580, "--ptxas", TOOLS / "ptxas", "--arch"]
    runs = {arch: probe.spawn(*words, arch, stdout=subprocess.PIPE, text=True) for arch in (90, 100)}

    def waits_for_the_lock(run):
        has_staged = any("(deleted)" in path or ".gpuprobe-" in path for path in open_files(run.pid))
        return has_staged and str(app.parent) in open_files(run.pid)

    eventually(lambda: all(map(waits_for_the_lock, runs.values())), seconds=100)
    holder.communicate(b"\n")
    texts = {arch: " ".join(run.communicate()[0].split()) for arch, run in runs.items()}
    (winner,) = (arch for arch, run in runs.items() if run.returncode == 0)
    assert registered(app) == [f"cubin{winner} cubin70 ptx75"]
    assert "run the command again" in texts[190 - winner]


def open_files(pid):
    """The process runs on, so it may close a file between the listing and the look at it."""
    paths = []
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            paths.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return paths


def test_a_copy_replaces_only_itself_or_its_input(probe, app):
    copy = probe.folder / "out/app"
    shutil.copytree(app.parent, copy.parent)
    for _ in range(2):
        assert retarget(probe, app, "--arch", 90, "--output", "out").status == 0
    first = copy.read_bytes()
    assert retarget(probe, app, "--arch", 100, "--output", "out").status == 1
    same_host = build_host(probe.folder / "other/app", [old_module("other")])
    assert retarget(probe, same_host, "--arch", 90, "--output", "out", env={"PTXAS_LOG": None}).status == 1
    assert copy.read_bytes() == first

    copy.write_text("notes")
    refused = probe.plain("retarget", app, "--arch", 90, "--driver", 580, "--output", "out")
    assert (refused.status, copy.read_text()) == (2, "notes")
    assert "out/app exists" in refused.err


def test_a_link_from_a_report_or_to_a_dependency_is_followed_only_within_its_directory(probe):
    cached = build_host(probe.folder / "cache/libk.so", [old_module()], *LIBRARY)
    beside = build_host(probe.folder / "lib/libv.so.1.2", [old_module()], *LIBRARY)
    (probe.folder / "lib/libk.so").symlink_to(cached)
    (probe.folder / "lib/libv.so").symlink_to(beside.name)
    needs = ["-Wl,--no-as-needed,-rpath,$ORIGIN/lib", f"-L{probe.folder}/lib", "-lk", "-lv"]
    app = build_host(probe.folder / "app", [], *needs)
    before = cached.read_bytes()
    for words in ([run_report(probe, "lib/libk.so", "lib/libv.so")], [app, "--deps"]):
        result = retarget(probe, *words, *IN_PLACE)
        assert (result.status, cached.read_bytes()) == (1, before)
        assert result.finding("not-retargeted")["evidence"][-1].endswith("cache/libk.so")
    assert registered(app, beside) == ["cubin90 cubin70 ptx75"]


def acl_for_a_stranger(rights):
    rows = [(1, 7, -1), (2, rights, STRANGER), (4, 4, -1), (16, rights, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *row) for row in rows)


@pytest.mark.parametrize("own_acl", [None, acl_for_a_stranger(5)], ids=["without an ACL", "with an ACL"])
def test_the_default_acl_of_a_directory_gives_nobody_access(probe, app, own_acl):
    app.chmod(0o750)
    (probe.folder / "out").mkdir()
    try:
        for folder in ("dir", "out"):
            os.setxattr(probe.folder / folder, "system.posix_acl_default", acl_for_a_stranger(7))
    except OSError:
        pytest.skip("this file system has no ACLs")
    if own_acl:
        os.setxattr(app, "system.posix_acl_access", own_acl)

    def access_to(path):
        return path.stat().st_mode, [os.getxattr(path, name) for name in os.listxattr(path) if "acl" in name]

    before = access_to(app)
    assert retarget(probe, app, "--arch", 90, "--output", "out").status == 0
    assert retarget(probe, app, *IN_PLACE).status == 0
    assert access_to(app) == access_to(probe.folder / "out/app") == before


@pytest.mark.parametrize("words,result", [(["--in-place"], "venv"), (["--output", "out"], "out")])
def test_the_record_of_a_wheel_follows_its_files(probe, app, words, result):
    names = ["p/k.so", "p/with, comma.so", "../../../bin/tool"]
    site = probe.folder / "venv" / SITE
    write_tree(probe.folder / "venv", wheel("p", "1", {}))
    for name in names:
        probe.write(os.path.normpath(site / name), app.read_bytes())
    with open(site / "p-1.dist-info/RECORD", "w", newline="") as record:
        csv.writer(record).writerows([*([name, "sha256=old", 1] for name in names), ["p/k.so.txt", "md5=kept", 2]])
    assert retarget(probe, "venv", "--arch", 90, *words).status == 0

    site = probe.folder / result / SITE
    text = (site / "p-1.dist-info/RECORD").read_bytes().decode()
    *rows, untouched = csv.reader(text.splitlines())
    for name, row in zip(names, rows):
        data = (site / name).read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        assert row == [name, f"sha256={digest}", str(len(data))]
    assert (untouched, text.count("\r\n")) == (["p/k.so.txt", "md5=kept", "2"], 4)


@pytest.mark.parametrize(
    "name,pack",
    [("p-1-py3-none-any.whl", zip_of), ("deep/p.tar", tar), ("deep/image.tar", lambda files: tar(docker_files(files)))],
)
def test_a_package_that_would_jit_is_named(probe, name, pack):
    probe.write(f"dist/{name}", pack({"p/k.so": OLD}))
    result = retarget(probe, "dist", *IN_PLACE)
    assert (result.status, result.report["summary"]) == (
        1,
        "Nothing was changed. 1 file cannot get native code for all modules.",
    )
    assert "wheel unpack" in result.finding("not-retargeted")["remedy"]
    assert retarget(probe, "dist", "--arch", 70, "--in-place").status == 0
