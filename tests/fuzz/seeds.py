"""seeds.py DIR    writes small valid inputs for each fuzz target into DIR/TARGET"""
import lzma
import pathlib
import sys

sys.path.insert(0, str(pathlib.Path(__file__).parent.parent))
from support.installs import library, wheel
from support.samples import cubin, docker_files, elf, entry, fatbin, oci_files, old_library, ptx, ptx_text, tar, zip_of

small = old_library(200, 2)
bare_cubin = elf(b"code", section=".text.k", machine=190, kind=2, flags=90)
layers = ({"lib": 0o755, "lib/a.so": small, "l": "->lib", "etc/passwd": b"u:x:1:1::/h:/s\n"}, {"lib/.wh.b": b"", "l/c": "=>lib/a.so"})
member = b"a.o/".ljust(48) + str(len(small)).ljust(10).encode() + b"`\n" + small
linked = library("libcusparse.so.12", ("solve",), (("libcudart.so.12", "cudaFree"),), runpath="$ORIGIN")
installed = {**wheel("a", "1", {"a/__init__.py": b"CDLL", "a/a.so": linked}, ["b"]), "etc/ld.so.conf": b"include *.conf\n/lib\n"}
seeds = {
    "elf/linked": linked,
    "image/installed": tar(docker_files(installed, Env=["LD_LIBRARY_PATH=/lib"])),
    "elf/sections": small,
    "elf/relocatable": elf(fatbin(ptx(75, 100)), section="__nv_relfatbin", kind=1),
    "fatbin/container": fatbin(cubin(80), ptx(75, 100), entry(2, 90, bare_cubin)),
    "fatbin/ptx": ptx_text(75, 100),
    "fatbin/cubin": bare_cubin,
    "fatbin/archive": b"!<arch>\n" + member,
    "image/docker": tar(docker_files(*layers, User="u", Env=["HOME=/h"])),
    "image/oci": tar(oci_files(*layers)),
    "image/packages": zip_of({"a.tar.xz": lzma.compress(tar({"a.so": small})), "b.so": small}),
}
for name, data in seeds.items():
    path = pathlib.Path(sys.argv[1]) / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
