"""Builds small installations: libraries from the real linker, and the records that installers leave."""

import functools
import hashlib
import json
import pathlib
import subprocess
import tempfile

SITE = "opt/venv/lib/python3.12/site-packages"


@functools.cache
def library(soname, defines=(), needs=(), runpath=None, rpath=None, device_code=b"", text="", padding=0, program=False):
    """`needs` holds (soname, symbol) pairs. As in NVIDIA's libraries, each symbol's version is the soname."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        source = [f"int {symbol}() {{ return 0; }}" for symbol in defines]
        source += [f"int {symbol}();" for _, symbol in needs]
        source.append(
            f"int {'main' if program else 'entry'}() {{ return 0{''.join(f' + {symbol}()' for _, symbol in needs)}; }}"
        )
        source.append(f"const char text[{len(text) + padding + 1}] = {json.dumps(text + ' ')};")
        if device_code:
            (folder / "code").write_bytes(device_code)
            source.append(r'__asm__(".section .nv_fatbin,\"a\"\n.incbin \"code\"\n.text");')
        (folder / "source.c").write_text("\n".join(source))
        words = ["gcc", "-w", "-fPIC", "-o", "output", "source.c", "-Wl,--no-as-needed"]
        if not program:
            words += ["-shared", f"-Wl,-soname,{soname},--default-symver"]
        for needed in dict(needs):
            (folder / needed).write_bytes(library(needed, tuple(symbol for owner, symbol in needs if owner == needed)))
            words.append("./" + needed)
        if runpath or rpath:
            words.append(f"-Wl,--{'enable' if runpath else 'disable'}-new-dtags,-rpath,{runpath or rpath}")
        subprocess.run(words, cwd=folder, check=True)
        return (folder / "output").read_bytes()


def compiler(release):
    return library("compiler", text=f"Cuda compilation tools, release {release}, V{release}.0")


def wheel(name, version, files, requires=(), site=SITE, installed=True):
    """The files of a wheel under `site`, with its dist-info."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    record = "".join(
        f"{path},sha256={hashlib.sha256(data).hexdigest()},{len(data)}\r\n" for path, data in files.items()
    )
    metadata = f"Name: {name}\n" + "".join(f"Requires-Dist: {requirement}\n" for requirement in requires) + "\nText"
    files = {**files, f"{info}/RECORD": record.encode(), f"{info}/METADATA": metadata.encode()}
    if installed:
        files[f"{info}/INSTALLER"] = b"pip\n"
    return {f"{site}/{path}": data for path, data in files.items()}


def conda_package(name, version, files, prefix="opt/conda"):
    record = json.dumps({"depends": [], "files": list(files), "paths_data": {}}).encode()
    return {
        f"{prefix}/{path}": data for path, data in {**files, f"conda-meta/{name}-{version}-h0_0.json": record}.items()
    }
