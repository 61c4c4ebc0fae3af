"""Small nvcc builds that cover the driver's image selection rules.

    builds.py NVCC DIR    builds each into DIR
"""
import concurrent.futures
import os
import pathlib
import re
import struct
import subprocess
import sys

HERE = pathlib.Path(__file__).parent


def cubin(arch):
    return f"-gencode arch=compute_{arch},code=sm_{arch} "


def ptx(arch):
    return f"-gencode arch=compute_{arch},code=compute_{arch} "


PLAIN = "--compress-mode=none "
SQUEEZE = "-Xfatbin -compress-all --compress-mode="
BUILDS = {
    "cubin": cubin(90),
    "ptx": ptx(90),
    "both": cubin(90) + ptx(90),
    "old-cubin": cubin(80),
    "old-ptx": ptx(75),
    "old-both": cubin(80) + ptx(80),
    "new-cubin": cubin(100),
    "new-ptx": ptx(100),
    "new-cubin-old-ptx": cubin(120) + ptx(80),
    "several-ptx": ptx(75) + ptx(86) + ptx(100),
    "a-cubin": cubin("90a"),
    "a-ptx": ptx("90a"),
    "a-other": cubin("100a") + ptx("100a"),
    "f-other": cubin("100f") + ptx("100f"),
    "f-other-old-ptx": cubin("100f") + ptx(80),
    "rdc-cubin": "-rdc=true " + cubin(90) + ptx(90),
    "rdc-old-both": "-rdc=true " + cubin(80) + ptx(80),
    "rdc-old-cubin": "-rdc=true " + cubin(80),
    "debug": "-G " + cubin(80) + ptx(80),
    "none-ptx": PLAIN + ptx(80),
    "speed-ptx": SQUEEZE + "speed " + cubin(80) + ptx(80),
    "speed-cubin": SQUEEZE + "speed " + cubin(90),
    "balance-ptx": SQUEEZE + "balance " + cubin(80) + ptx(80),
    "size-ptx": SQUEEZE + "size " + cubin(80) + ptx(80),
    "size-cubin": SQUEEZE + "size " + cubin(90),
    "size-old-cubin": SQUEEZE + "size " + cubin(80),
    "mixed": cubin(90),
    "future-isa": PLAIN + ptx(80),
    "future-isa-and-older": PLAIN + ptx(75) + ptx(80),
    "future-isa-and-cubin": PLAIN + ptx(80) + cubin(90),
}
# Builds with a second module, and that module's flags.
SECOND = {"mixed": ptx(80)}


def raise_isa(path):
    """Makes the compute_80 PTX claim ISA 9.9, which no driver knows yet."""
    data = bytearray(path.read_bytes())
    for container in re.finditer(re.escape(bytes.fromhex("50ed55ba01001000")), bytes(data)):
        entry = container.start() + 16
        end = entry + struct.unpack_from("<Q", data, container.start() + 8)[0]
        while entry < end:
            kind, _, header, size = struct.unpack_from("<HHIQ", data, entry)
            if kind == 1 and struct.unpack_from("<I", data, entry + 0x1C)[0] == 80:
                struct.pack_into("<HH", data, entry + 0x18, 9, 9)
                at = data.index(b".version ", entry + header) + len(b".version ")
                data[at : at + 3] = b"9.9"
            entry += header + size
    path.write_bytes(data)


def build(nvcc, folder, name):
    program = folder / name
    command = [nvcc, "-cudart", "shared", "-o", program, HERE / "kernel.cu", *BUILDS[name].split()]
    if name in SECOND:
        second = folder / f"{name}.o"
        subprocess.run([nvcc, "-c", "-o", second, HERE / "second.cu", *SECOND[name].split()], check=True)
        command += ["-DSECOND_MODULE", second]
    subprocess.run(command, check=True)
    if name.startswith("future-isa"):
        raise_isa(program)


if __name__ == "__main__":
    out = pathlib.Path(sys.argv[2])
    out.mkdir(parents=True, exist_ok=True)
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda name: build(sys.argv[1], out, name), BUILDS))
