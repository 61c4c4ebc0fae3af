import bz2
import gzip
import json
import lzma
import os
import shutil
import subprocess
import xml.etree.ElementTree as xml

import pytest
from support.harness import KIT, ROOT
from support.samples import MB, NATIVE, OLD, cubin, docker_files, elf, fatbin, oci_files, old_library, ptx, ptx_text, tar, zip_of

TOOL = {"stdout": subprocess.PIPE, "check": True}


def zstd(data):
    return subprocess.run(["zstd", "-c"], input=data, **TOOL).stdout


def scan(probe, *words, **options):
    return probe("scan", "--arch", "A100", *words, **options)


def test_nvcc_builds_match_what_a_real_gpu_did(probe):
    recorded = json.loads((ROOT / "tests/matrix/outcomes.json").read_text())
    result = probe("scan", KIT / "matrix", "--exclude", "*.o", "--arch", recorded["arch"], "--driver", recorded["driver"])
    assert {os.path.basename(path): verdict for path, verdict in result.verdicts.items()} == recorded["verdicts"]


def test_driver_too_old_for_zstd(probe):
    results = [probe("scan", KIT / "matrix/size-cubin", "--arch", 90, "--driver", driver) for driver in (535, 550)]
    assert [result.problems - {"driver-too-old"} for result in results] == [{"no-kernel-image"}, set()]


def test_a_stripped_program_without_sections(probe):
    data = bytearray((KIT / "matrix/old-both").read_bytes())
    data[0x28:0x30], data[0x3C:0x40] = bytes(8), bytes(4)
    assert probe("scan", probe.write("app", bytes(data)), "--arch", 90).verdicts == {"app": "jit"}


def test_verdict_cost_and_fix(probe):
    result = scan(probe, probe.write("small", old_library(1000)), probe.write("large", old_library(MB, 3)), probe.write("fine", NATIVE))
    assert result.status == 1 and [file["path"] for file in result.report["files"]] == ["large", "small", "fine"]
    assert result.report["files"][0]["targets"][0]["jit_ptx_bytes"] == 3 * MB
    assert [finding["severity"] for finding in result.report["findings"]] == ["error", "warning"]
    assert "arch=compute_80,code=sm_80" in result.finding("ptx-jit")["remedy"]


def test_traps_raise_no_error(probe):
    probe.write("d/on-demand.so", elf(fatbin(ptx(75, 5 * MB)), section=".ldata"))
    probe.write("d/partial.so", elf(fatbin(cubin(80)), fatbin(cubin(90))))
    probe.write("d/input.o", elf(fatbin(cubin(70)), kind=1))
    probe.write("d/loose.ptx", ptx_text(75, MB))
    probe.write("d/arm.so", elf(fatbin(cubin(80)), machine=183))
    result = scan(probe, "d")
    assert (result.status, len(result.report["files"])) == (0, 5)


def test_without_arch(probe):
    probe.write("old", OLD)
    assert probe("scan", "old", fake="gpus=75").verdicts == {"old": "native"}
    listed = probe("scan", "old", fake="fail.cuInit=100")
    assert (listed.status, listed.report["files"][0]["ptx_archs"], listed.report["files"][0]["targets"]) == (0, ["sm_75"], [])
    assert "A100" in probe.plain("scan", "old", "--arch", "A1000x,A10O").err


def test_directories(probe):
    probe.write("d/lib/real.so", OLD)
    for name, target in {"alias.so": "real.so", "loop": "..", "self": "self", "proc": "/proc", "zero": "/dev/zero"}.items():
        (probe.folder / "d/lib" / name).symlink_to(target)
    os.link(probe.folder / "d/lib/real.so", probe.folder / "d/lib/same.so")
    os.mkfifo(probe.folder / "d/pipe")
    files = scan(probe, "d").report["files"]
    assert [(file["path"], sorted(file["other_paths"])) for file in files] == [("d/lib/real.so", ["d/lib/alias.so", "d/lib/same.so"])]


@pytest.mark.parametrize("squeeze", [bytes, gzip.compress, lzma.compress, bz2.compress, zstd])
def test_nested_packages_by_content(probe, squeeze):
    conda = zip_of({"pkg.tar.zst": zstd(tar({"lib/c.so": OLD}))}, 0)
    data = squeeze(tar({"./w.whl": zip_of({"é/a.so": OLD}), "p.conda": conda, "../../up.so": NATIVE}))
    expected = {"w.whl!é/a.so": "jit", "p.conda!pkg.tar.zst!lib/c.so": "jit", "up.so": "native"}
    assert scan(probe, probe.write("blob", data)).verdicts == scan(probe, "-", input=data).verdicts == expected


LAYERS = (
    {"usr/lib": 0o755, "lib": "->usr/lib", "usr/lib/kept.so": OLD, "usr/lib/gone.so": OLD, "usr/lib/fixed.so": OLD, "usr/lib/text.so": OLD,
     "opt": 0o755, "opt/hidden.so": OLD, "usr/lib/moved.so": OLD, "usr/lib/link.so": "=>usr/lib/moved.so"},
    {"usr/lib/.wh.gone.so": b"", "usr/lib/.wh.moved.so": b"", "lib/fixed.so": NATIVE, "usr/lib/text.so": b"text", "opt/.wh..wh..opq": b"", "opt/new.so": OLD},
)
FINAL = {"usr/lib/kept.so": "jit", "usr/lib/fixed.so": "native", "usr/lib/link.so": "jit", "opt/new.so": "jit"}


@pytest.mark.parametrize("layout", [docker_files, oci_files])
def test_an_image_is_its_final_file_system(probe, layout):
    files = layout(*LAYERS)
    for name, data in files.items():
        probe.write("dir/" + name, data)
    for result in (scan(probe, probe.write("image", tar(files))), scan(probe, "-", input=gzip.compress(tar(files))), scan(probe, "dir")):
        assert (result.status, result.verdicts) == (1, FINAL)
        assert {file["layer"]["created_by"] for file in result.report["files"] if "new" in file["path"]} == {"RUN step 2"}


def test_images_from_real_tools(probe):
    def tool(line):
        return subprocess.run(line.split(), cwd=probe.folder, **TOOL).stdout

    tool("umoci init --layout oci")
    tool("umoci new --image oci:app")
    for number, layer in enumerate(LAYERS):
        tool(f"umoci raw add-layer --image oci:app {probe.write(f'{number}.tar', tar(layer))}")
    tool("umoci unpack --rootless --image oci:app bundle")
    for target in ("docker-archive:docker.tar:app:1", "oci-archive:oci.tar", "dir:flat"):
        tool(f"skopeo --insecure-policy copy -q oci:oci:app {target}")
    assert {path.removeprefix("bundle/rootfs/"): verdict for path, verdict in scan(probe, "bundle/rootfs").verdicts.items()} == FINAL
    for target in ("oci", "flat", "docker.tar", "oci.tar"):
        result = scan(probe, target)
        assert (result.status, result.verdicts) == (1, FINAL)
    assert scan(probe, "-", input=tool("cat docker.tar")).verdicts == scan(probe, "-", input=tool("cat oci.tar")).verdicts == FINAL


def test_an_image_name_goes_through_docker(probe):
    probe.write("image", tar(docker_files(*LAYERS)))
    missing = scan(probe, "app:1", env={"PATH": probe.home})
    assert missing.status == 2 and "docker save app:1 | gpuprobe scan -" in missing.report["unreadable"][0]["reason"]
    (probe.folder / probe.write("home/docker", '#!/bin/sh\n[ "$*" = "save app:1" ] && exec /bin/cat image\n')).chmod(0o755)
    assert scan(probe, "app:1", env={"PATH": probe.home}).verdicts == FINAL


def test_platforms_and_settings(probe):
    probe.write("multi", tar(oci_files({"a.so": NATIVE}, other_platform=[{"a.so": OLD}])))
    assert [scan(probe, "multi", "--platform", name).status for name in ("linux/amd64", "linux/arm64", "linux/s390x")] == [0, 1, 2]
    layer = {"a.so": OLD, "etc/passwd": b"app:x:7:7::/srv:/bin/sh\n", "srv": 0o755}
    assert "jit-cache-unwritable" in scan(probe, "-", input=tar(docker_files(layer, User="app"))).problems
    assert "jit-cache-unwritable" not in scan(probe, "-", input=tar(docker_files({**layer, "srv": 0o777}, User="app"))).codes
    forced = scan(probe, "-", input=tar(docker_files({"a.so": NATIVE}, Env=["CUDA_FORCE_PTX_JIT=1", "TOKEN=Qq7planted"])))
    assert forced.problems == {"jit-forced", "no-kernel-image"} and "Qq7planted" not in str(forced.report)


def flip(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


def nested(depth):
    return zip_of({"z": nested(depth - 1)}) if depth else NATIVE


IMAGE = docker_files({"a.so": NATIVE, "b": b"x" * 999})
BROKEN = {
    "cut library": NATIVE[:-20],
    "corrupt fatbin": flip(NATIVE, 64 + 16 + 14),
    "cut tar": tar({"a.so": NATIVE, "b": bytes(9999)})[:3000],
    "tar cut between entries": tar({"a": b"x", "b": NATIVE})[:1024],
    "cut gzip": gzip.compress(tar({"a.so": NATIVE}))[:-4],
    "gzip with a wrong checksum": flip(gzip.compress(tar({"a.so": NATIVE})), -6),
    "cut xz": lzma.compress(tar({"a.so": NATIVE}))[:-30],
    "cut zip": zip_of({"a.so": NATIVE})[:-30],
    "missing layer": tar({name: data for name, data in IMAGE.items() if "layer" not in name}),
    "changed layer": tar({name: data.replace(b"xxxx", b"xxxy") for name, data in IMAGE.items()}),
    "nested too deep": nested(20),
    "empty": b"",
    "unknown": b"Error: no such image",
}


@pytest.mark.parametrize("kind", BROKEN)
def test_what_cannot_be_read_never_passes(probe, kind):
    result = scan(probe, probe.write("bad", BROKEN[kind]), probe.write("good", NATIVE), "--fail-on", "never")
    assert (result.status, result.verdicts["good"]) == (2, "native")
    assert result.finding("unreadable-input")["subject"].startswith("bad")


def test_a_bomb_is_refused(probe):
    header = tar({"a": b"x"})[:512]
    size = b"%011o\0" % (7 << 30)
    header = header[:124] + size + header[136:148] + b" " * 8 + header[156:]
    header = header[:148] + b"%06o\0 " % sum(header) + header[156:]
    result = scan(probe, probe.write("bomb", zstd(header) + zstd(bytes(64 << 20)) * 112))
    assert result.status == 2 and "refused" in result.report["unreadable"][0]["reason"]


def test_exclude_and_baseline(probe):
    probe.write("v1.tar", tar({"lib/a.so": OLD}))
    assert scan(probe, "v1.tar", save="known.json").status == 1
    assert [scan(probe, "v1.tar", "--exclude", glob).status for glob in ("a.so", "lib", "*.so", "b.so")] == [0, 0, 0, 1]
    cases = [({"lib/a.so": OLD}, 0), ({"lib/a.so": OLD, "lib/b.so": OLD}, 1), ({"lib/a.so": old_library(2 * MB)}, 1)]
    for files, status in cases:
        assert scan(probe, probe.write("v2.tar", tar(files)), "--baseline", "known.json", "--junit", "out.xml").status == status
        assert xml.parse(probe.folder / "out.xml").find("testsuite").get("failures") == str(status)


def test_dependencies_are_found_as_the_loader_finds_them(probe):
    def compile_c(name, source, *flags):
        subprocess.run(["g++", "-x", "c++", "-", "-x", "none", "-Wl,--no-as-needed", "-o", name, *flags], input=source.encode(), cwd=probe.folder, check=True)

    for folder, module in (("lib", fatbin(ptx(75, MB))), ("other", fatbin(cubin(80)))):
        blob = probe.write(f"{folder}/blob", module)
        compile_c(f"{folder}/libk.so", f'asm(".section .nv_fatbin,\\"a\\"\\n.incbin \\"{blob}\\"\\n.text");', "-shared")
    for name, tags in (("rpath", "--disable-new-dtags"), ("runpath", "--enable-new-dtags")):
        compile_c(name, "int main() {}", "-Llib", "-lk", f"-Wl,{tags},-rpath,$ORIGIN/lib")
    other = {"LD_LIBRARY_PATH": probe.folder / "other"}
    assert [list(scan(probe, name, "--deps", env=other).verdicts.values()) for name in ("rpath", "runpath")] == [["jit"], ["native"]]
    assert "ptx-jit" in probe("init", "--runs", 1, "rpath").codes
    shutil.rmtree(probe.folder / "lib")
    assert scan(probe, "rpath", "--deps").report["unreadable"][0]["path"] == "libk.so"


def test_the_smallest_jit_still_loads_the_compiler(probe):
    result = probe("scan", probe.write("a", elf(fatbin(ptx(75, 300)))), "--arch", 90)
    assert result.report["files"][0]["targets"][0]["jit"]["time_ms"] == 20
