"""What retarget compiles, where it writes, and what it says when it cannot."""

import json
import os
import pty
import random
import resource
import shutil
import signal
import struct
import subprocess
import time

import pytest

from support.harness import KIT, PROGRAM, eventually
from support.hosts import LIBRARY, SOURCES, TOOLS, build_host, old_module, ptx_entry, registered, retarget
from support.samples import OLD, cubin, docker_files, entry, fatbin, oci_files, tar, write_tree

IN_PLACE = ("--arch", 90, "--in-place")
WITH_CUDA_13 = ("--driver", 580)
NEW, UNCHANGED = "cubin90 cubin70 ptx75", "cubin70 ptx75"
STAND_IN = {"REAL_PTXAS": TOOLS / "ptxas"}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build_host(tmp_path_factory.mktemp("original") / "app", [old_module()]).read_bytes()


@pytest.fixture
def app(probe, original):
    path = probe.folder / probe.write("dir/app", original)
    path.chmod(0o755)
    return path


def compilations(probe):
    """The size of the PTX and the arguments, for each run of ptxas."""
    log = probe.folder / "ptxas.log"
    return [line.split() for line in log.read_text().splitlines()] if log.exists() else []


def uncured(result):
    files = result.report["retarget"]["files"]
    return {(one["reason"], one["modules"]) for file in files for one in file["uncured"]}


def test_added_code_that_is_too_new_for_the_driver_is_named(probe, app):
    retarget(probe, "dir", *IN_PLACE)
    assert retarget(probe, "dir", *IN_PLACE, "--driver", 535).problems == {"driver-too-old"}
    assert probe("scan", "dir", "--arch", "V100", "--driver", 535).problems == set()


def test_tile_ir_is_named_as_such(probe):
    build_host(probe.folder / "app", [fatbin(entry(0x80, 80, b"tile bytecode", version=(13 * 256 + 3, 0)))])
    assert uncured(retarget(probe, "app", *IN_PLACE)) == {("other_form", 1)}


@pytest.mark.parametrize("layout", [oci_files, docker_files])
def test_an_image_is_refused_as_a_folder_too(probe, layout):
    image = layout({"libold.so": OLD})
    write_tree(probe.folder / "image", image)
    for target in ("image", probe.write("image.tar", tar(image))):
        result = probe.plain("retarget", target, *IN_PLACE)
        assert result.status == 2
        assert "unpack it first" in result.err


def test_a_second_run_changes_nothing(probe, app):
    first = retarget(probe, "dir", "--arch", "A100,H100", "--in-place")
    assert first.report["summary"] == (
        "Added native code for sm_80 and sm_90 to 1 module in 1 file. The new code needs driver 580 or later."
    )
    assert registered(app) == ["cubin80 " + NEW]
    status = app.stat()
    second = retarget(probe, "dir", "--arch", "A100,H100", "--in-place")
    assert (first.status, second.status, len(compilations(probe))) == (0, 0, 2)
    assert second.report["summary"] == "Nothing to do: there is native code for sm_80 and sm_90 in app."
    assert (app.stat().st_ino, app.stat().st_mtime_ns) == (status.st_ino, status.st_mtime_ns)


def test_largest_first_duplicates_once_and_with_their_own_options(probe):
    large, small = old_module(size=800_000), old_module(options=" -maxrregcount=48 ")
    build_host(probe.folder / "dir/a", [small, large])
    build_host(probe.folder / "dir/b", [large, old_module(size=9000), old_module()])
    result = retarget(probe, "dir", *IN_PLACE, "--jobs", 1)
    assert [line[:2] for line in compilations(probe)] == [
        ["799999", "--split-compile=3"],
        ["8999", "-arch=sm_90"],
        ["1999", "-maxrregcount=48"],
        ["1999", "-arch=sm_90"],
    ]
    assert (result.report["retarget"]["compilations"], result.report["retarget"]["duplicates"]) == (4, 1)


def test_the_same_input_gives_the_same_bytes(probe):
    build_host(probe.folder / "dir/app", [old_module(size=800_000), old_module()])
    shutil.copy(KIT / "matrix/debug", probe.folder / "dir")
    shutil.copy(KIT / "matrix/rdc-old-both", probe.folder / "dir")
    retarget(probe, "dir", "--arch", 90, "--output", "together", "--jobs", 4)
    for name in ("app", "debug", "rdc-old-both"):
        retarget(probe, f"dir/{name}", *IN_PLACE, "--jobs", 1)
        assert (probe.folder / "dir" / name).read_bytes() == (probe.folder / "together" / name).read_bytes(), name


def test_a_dry_run_compiles_and_writes_nothing(probe, app, original):
    result = retarget(probe, app, "--arch", 90, "--output", "out", "--dry-run")
    assert result.report["summary"].startswith("Would add native code for sm_90 to 1 module in 1 file.")
    assert (result.status, compilations(probe), app.read_bytes()) == (0, [], original)
    assert not (probe.folder / "out").exists()


def test_in_place_keeps_mode_owner_attributes_and_links(probe, app, original):
    os.link(app, probe.folder / "in-the-cache")
    os.link(app, app.with_name("twin"))
    app.with_name("alias").symlink_to("app")
    if os.getuid() == 0:
        os.chown(app, 1234, 4321)
    app.chmod(0o2555)
    try:
        os.setxattr(app, "user.origin", b"wheel")
    except OSError:
        pass  # this file system has no such attributes, or this user may not set them
    before, attributes = app.stat(), os.listxattr(app)
    assert retarget(probe, "dir", *IN_PLACE).status == 0
    after = app.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert os.listxattr(app) == attributes
    assert registered(app.with_name("alias")) == [NEW]
    assert os.readlink(app.with_name("alias")) == "app"
    assert app.with_name("twin").samefile(app)
    assert (probe.folder / "in-the-cache").read_bytes() == original
    assert sorted(os.listdir(app.parent)) == ["alias", "app", "twin"]


def test_a_link_out_of_a_directory_is_followed_only_if_it_is_named(probe, app, original):
    link = probe.folder / "venv/app"
    link.parent.mkdir()
    link.symlink_to(app)
    result = retarget(probe, "venv", *IN_PLACE)
    assert (result.status, uncured(result), app.read_bytes()) == (1, {("outside_targets", 1)}, original)
    assert retarget(probe, "venv", "--arch", 90, "--dry-run").status == 0, "a copy could be written"
    assert retarget(probe, link, *IN_PLACE).status == 0
    assert (link.is_symlink(), registered(app)) == (True, [NEW])


def test_copies_keep_their_places_and_names(probe, app, original):
    build_host(probe.folder / "dir/lib/libk.so.1.2", [old_module()], *LIBRARY)
    build_host(probe.folder / "dir/lib/libfits.so", [fatbin(cubin(90))], *LIBRARY)
    (probe.folder / "dir/lib/libk.so.1").symlink_to("libk.so.1.2")
    out = probe.folder / "out"
    out.mkdir()
    (out / "app").symlink_to(app)
    for _ in range(2):
        assert retarget(probe, "dir", "--arch", 90, "--output", out).status == 0
        assert sorted(os.listdir(out / "lib")) == ["libk.so.1", "libk.so.1.2"]
        assert registered(out / "app") == registered(out / "app", out / "lib/libk.so.1") == [NEW]
        assert app.read_bytes() == original


def test_libraries_change_only_with_deps_and_unless_excluded(probe):
    for name in ("one", "two"):
        build_host(probe.folder / f"lib/lib{name}.so", [old_module(name)], *LIBRARY)
    needs = ["-Wl,--no-as-needed,-rpath,$ORIGIN/lib", f"-L{probe.folder}/lib", "-lone", "-ltwo"]
    app = build_host(probe.folder / "app", [], *needs)
    assert "--deps" in retarget(probe, app, *IN_PLACE).report["summary"]
    assert retarget(probe, app, *IN_PLACE, "--deps", "--exclude", "libtwo*").status == 0
    assert [registered(app, probe.folder / f"lib/lib{name}.so") for name in ("one", "two")] == [[NEW], [UNCHANGED]]


def test_a_run_report_names_the_files_and_the_gpu(probe, app):
    report = probe("scan", app, "--arch", 90, "--no-redact").report
    probe.write("run.json", json.dumps({**report, "command": "run"}))
    assert retarget(probe, "run.json", "--in-place").status == 0
    assert registered(app) == [NEW]


@pytest.mark.parametrize(
    "words,message",
    [
        ("dir --arch 90", "--output DIR writes copies"),
        ("dir --in-place", "--arch A100,H100"),
        ("dir --arch 90 --in-place --output out", "excludes"),
        ("dir --arch 90 --output dir", "would replace the input dir/app"),
        ("dir other --arch 90 --output out", "would both be written to out/app"),
        ("dir --arch 90 --output dir/app", "takes a directory"),
        ("dir missing --arch 90 --in-place", "cannot read missing"),
        ("missing.json --in-place", "cannot read the report missing.json"),
        ("dir --arch 90 --in-place --timeout 0", "more than 0"),
        ("dir --arch 90 --in-place --ptxas nowhere --driver 580", "'nvidia-cuda-nvcc==13.*'"),
        ("dir --arch 90 --in-place --ptxas /bin/true", "names no CUDA release"),
        (f"dir --arch 90 --in-place --ptxas {TOOLS}/ptxas --driver 535", "nvidia-cuda-nvcc-cu12"),
    ],
)
def test_bad_usage_changes_nothing(probe, app, original, words, message):
    probe.write("other/app", original)
    result = probe.plain("retarget", *words.split())
    assert (result.status, app.read_bytes()) == (2, original)
    assert message in result.err
    assert not (probe.folder / "out").exists()


def test_the_wheel_beside_the_program_is_found_and_chosen_for_the_driver(probe, app):
    wheel = probe.folder / "venv/lib/python3.12/site-packages/nvidia/cuda_nvcc/bin"
    wheel.mkdir(parents=True)
    shutil.copy(SOURCES / "ptxas", wheel)
    (probe.folder / "venv/bin").mkdir()
    program = shutil.copy(PROGRAM, probe.folder / "venv/bin")
    variables = probe.environment(env={**STAND_IN, "PTXAS_RELEASE": "12.4", "PATH": f"{TOOLS}:/usr/bin:/bin"})
    words = [program, "retarget", app, "--arch", "90", "--in-place", "--driver", "535"]
    text = " ".join(subprocess.check_output(words, env=variables, text=True).split())
    assert "needs driver 525 or later" in text
    assert "nvidia/cuda_nvcc/bin/ptxas from CUDA 12.4" in text


def test_ptx_that_is_too_new_for_the_driver(probe):
    app = build_host(probe.folder / "app", [old_module(isa=(8, 7))])
    assert "ptx-too-new" in probe("scan", app, "--arch", 90, "--driver", 535).codes
    too_old = retarget(probe, app, *IN_PLACE, "--driver", 535, env={"PTXAS_RELEASE": "12.4"})
    assert (too_old.status, uncured(too_old)) == (1, {("ptx_too_new", 1)})
    assert retarget(probe, app, *IN_PLACE, "--driver", 535, env={"PTXAS_RELEASE": "12.8"}).status == 0
    assert probe("scan", app, "--arch", 90, "--driver", 535).verdicts == {str(app): "native"}


@pytest.mark.parametrize(
    "module,reason,says",
    [
        (old_module("FAIL"), "compile_failed", "exit status 255: ptxas error : <b>bad</b>"),
        (old_module("\nnonsense"), "compile_failed", "syntax error"),
        (old_module("CRASH"), "compile_failed", "signal 11"),
        (old_module("SILENT"), "compile_failed", "wrote no cubin"),
        (old_module("CUT"), "compile_failed", "cut off"),
        (old_module("HANG"), "timed_out", "stopped after 5.00 s"),
        (old_module(options="-o ../x"), "compile_failed", "name a file"),
        (fatbin(cubin(70), cubin(75)), "no_ptx", "is built for sm_70 and sm_75"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_module_that_cannot_be_cured_is_named_and_the_rest_is_done(probe, module, reason, says):
    app = build_host(probe.folder / "app", [module, old_module()])
    result = retarget(probe, app, *IN_PLACE, "--timeout", "5s" if reason == "timed_out" else "60s")
    assert (result.status, uncured(result)) == (1, {(reason, 1)})
    assert says in result.finding("not-retargeted")["evidence"][-1]
    assert ["cubin90" in images for images in registered(app)] == [False, True]
    assert (probe.processes(), os.listdir(probe.scratch)) == ([], [])


def test_a_link_without_nvlink(probe):
    result = retarget(
        probe, KIT / "matrix/rdc-old-both", "--arch", 90, "--output", "out", env={"PTXAS_RELEASE": "13.99"}
    )
    assert (result.status, uncured(result)) == (1, {("link_failed", 1)})
    assert "no nvlink" in result.finding("not-retargeted")["evidence"][-1]


def test_on_demand_ptx_is_named_and_can_be_accepted(probe):
    app = build_host(probe.folder / "app", [old_module()], on_demand=[fatbin(ptx_entry("later", size=4000))])
    for state in ("written", "left"):
        result = retarget(probe, app, *IN_PLACE)
        assert (result.status, result.problems, uncured(result)) == (1, {"on-demand-ptx"}, {("on_demand", 1)})
        assert result.report["retarget"]["files"][0]["state"] == state
    assert retarget(probe, app, *IN_PLACE, "--ignore", "on-demand-ptx").status == 0


def test_nvidias_libraries_have_kernels_for_other_gpus_and_a_licence(probe):
    build_host(probe.folder / "k.so", [old_module(), fatbin(cubin(35))], *LIBRARY, "-Wl,-soname,libcublas.so.10")
    result = retarget(probe, "k.so", *IN_PLACE)
    assert (result.status, result.codes) == (0, {"library-licence"})
    assert "licence may forbid a modified copy of k.so" in result.out


def test_odd_files_are_left_as_they_are(probe, original):
    odd = {
        "with-an-archive": (original + b"PK\5\6 appended", "appended"),
        "for-power": (original[:18] + struct.pack("<H", 21) + original[20:], "ppc64le"),
        "without-segments": (OLD, "no program headers"),
        "loose.fatbin": (old_module(), "has the format fatbin"),
    }
    result = retarget(probe, *(probe.write(name, data) for name, (data, _) in odd.items()), *IN_PLACE)
    assert (result.status, uncured(result)) == (1, {("not_rewritable", 1)})
    evidence = {finding["subject"]: finding["evidence"][-1] for finding in result.report["findings"]}
    for name, (data, says) in odd.items():
        assert says in evidence[name]
        assert (probe.folder / name).read_bytes() == data


def test_truncated_files_are_named_and_the_rest_is_done(probe, app, original):
    cuts = {f"dir/cut-{size}": original[:size] for size in range(10, len(original), len(original) // 20)}
    for name, data in cuts.items():
        probe.write(name, data)
    result = retarget(probe, "dir", *IN_PLACE)
    assert (result.status, {one["path"] for one in result.report["unreadable"]}) == (2, set(cuts))
    assert {name: (probe.folder / name).read_bytes() for name in cuts} == cuts
    assert registered(app) == [NEW]


def test_damaged_headers_give_an_answer_and_spoil_nothing(probe, original):
    chance = random.Random(16)
    section_table = struct.unpack_from("<Q", original, 0x28)[0]
    places = [*range(16, 2000), *range(section_table, len(original))]
    damaged = {}
    for number in range(300):
        data = bytearray(original)
        for _ in range(6):
            data[chance.choice(places)] = chance.choice([0, 1, 0x7F, 0xFF, chance.randrange(256)])
        damaged[probe.write(f"dir/{number}", bytes(data))] = data
    result = retarget(probe, "dir", *IN_PLACE)
    written = {file["path"] for file in result.report["retarget"]["files"] if file["state"] == "written"}
    assert 0 < len(written) < len(damaged)
    assert {name for name, data in damaged.items() if (probe.folder / name).read_bytes() != data} == written


@pytest.mark.parametrize("room,status", [(1000, 2), (16_000, 1)], ids=["in the scratch folder", "beside the file"])
def test_a_full_disk_leaves_the_old_file(probe, app, original, room, status):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    result = probe.plain("retarget", app, *IN_PLACE, *WITH_CUDA_13, "--ptxas", TOOLS / "ptxas", preexec_fn=limit)
    assert "File too large" in " ".join((result.out + result.err).split())
    assert (result.status, app.read_bytes(), os.listdir(app.parent)) == (status, original, ["app"])


@pytest.mark.skipif(os.getuid() != 0, reason="this needs root, to be another user")
@pytest.mark.parametrize("mode,says", [(0o755, "Permission denied"), (0o777, "with the same owner")])
def test_the_file_of_another_user_is_left(probe, app, original, mode, says):
    app.parent.chmod(mode)
    program = shutil.copy(PROGRAM, probe.folder)
    words = [
        program,
        "retarget",
        app,
        "--arch",
        "90",
        "--in-place",
        "--driver",
        "580",
        "--ptxas",
        shutil.copy(TOOLS / "ptxas", probe.folder),
    ]
    done = subprocess.run(words, user=1234, group=1234, env={}, capture_output=True, text=True)
    assert says in " ".join(done.stdout.split())
    assert (done.returncode, app.read_bytes(), os.listdir(app.parent)) == (1, original, ["app"])


def test_a_file_that_changes_meanwhile_is_not_replaced(probe, app, original):
    script = f'#!/bin/sh\n[ ! -e module.ptx ] || echo upgraded >{app}\nexec {TOOLS}/ptxas "$@"\n'
    (probe.folder / probe.write("ptxas", script)).chmod(0o755)
    result = probe("retarget", app, *IN_PLACE, *WITH_CUDA_13, "--ptxas", "./ptxas")
    assert (result.status, uncured(result), app.read_text()) == (1, {("write_failed", 1)}, "upgraded\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_hung_compiler_shows_progress_and_ends_with_gpuprobe(probe, number):
    app = build_host(probe.folder / "app", [old_module("HANG")])
    screen, terminal = pty.openpty()
    process = probe.spawn(
        "retarget", app, *IN_PLACE, *WITH_CUDA_13, "--ptxas", SOURCES / "ptxas", env=STAND_IN, stderr=terminal
    )
    os.close(terminal)
    shown = b""
    while b"] compiled 0 of 1, 1 running" not in shown:
        shown += os.read(screen, 1000)
    process.send_signal(number)
    assert process.wait(60) == -number
    eventually(lambda: not probe.processes())
    assert registered(app) == [UNCHANGED]


def test_100_kills_leave_each_file_old_or_new(probe, original):
    names = [f"dir/{number}" for number in range(8)]
    old = original + bytes(300_000)
    words = ["retarget", "dir", *IN_PLACE, *WITH_CUDA_13, "--ptxas", TOOLS / "ptxas"]

    def restore():
        for name in names:
            probe.write(name, old)

    def first_is_replaced():
        return any((probe.folder / name).stat().st_size != len(old) for name in names)

    restore()
    seconds = probe.plain(*words).seconds
    new = (probe.folder / names[0]).read_bytes()
    chance = random.Random(1)
    mixed = 0
    for attempt in range(100):
        restore()
        process = probe.spawn(*words, stdout=subprocess.DEVNULL)
        # Writing is the shortest part, so every other kill is aimed at it.
        if attempt % 2:
            while not first_is_replaced() and process.poll() is None:
                pass
        time.sleep(chance.uniform(0, 0.003 if attempt % 2 else min(seconds, 0.2)))
        process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        process.wait(30)
        contents = {(probe.folder / name).read_bytes() for name in names}
        assert contents <= {old, new}
        mixed += len(contents) == 2
        # Where a file system has no unnamed files, a kill leaves a staged one: whole, or no binary at all.
        for staged in probe.folder.glob("dir/.gpuprobe-*"):
            assert staged.read_bytes() == new or not staged.read_bytes().startswith(b"\x7fELF")
    eventually(lambda: not probe.processes())
    assert mixed > 0
    assert probe.plain(*words).status == 0
    assert {(probe.folder / name).read_bytes() for name in names} == {new}
