"""Builds fatbins, ELF files, archives and images, from their published layouts and without gpuprobe's code."""
import gzip
import hashlib
import io
import json
import struct
import tarfile
import zipfile

MB = 1_000_000


def entry(kind, arch, payload, version=(1, 7), flags=0):
    payload += bytes(-len(payload) % 8)
    header = struct.pack("<HHIQIIHHIQQQQ", kind, 0x101, 64, len(payload), 0, 0, version[1], version[0], arch, 0, 0x11 | flags, 0, 0)
    return header + payload


def ptx_text(arch, size=2000, word="", isa=(6, 5)):
    text = f".version {isa[0]}.{isa[1]}\n.target sm_{arch}\n.visible .entry k() {{ ret; }}\n// {word}\n"
    return text.ljust(size).encode()


def ptx(arch, size=2000, word="", isa=(6, 5), flags=0):
    return entry(1, arch, ptx_text(arch, size, word, isa), isa, flags)


def cubin(arch, flags=0):
    return entry(2, arch, b"opaque machine code", flags=flags)


def fatbin(*entries):
    body = b"".join(entries)
    return bytes.fromhex("50ed55ba01001000") + struct.pack("<Q", len(body)) + body


def elf(*modules, section=".nv_fatbin", machine=62, kind=3, flags=0):
    code = b"".join(modules)
    names = b"\0.shstrtab\0" + section.encode() + b"\0"
    table = 64 + len(code) + len(names)
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", kind, machine, 1, 0, 0, table, flags, 64, 56, 0, 64, 3, 1)
    rows = [(0, 0, 0, 0), (1, 3, 64 + len(code), len(names)), (11, 1, 64, len(code))]
    return header + code + names + b"".join(struct.pack("<IIQQQQIIQQ", n, t, 0, 0, at, size, 0, 0, 1, 0) for n, t, at, size in rows)


def old_library(size=MB, count=1, word=""):
    """Like a library of CUDA 10.2: native up to Turing, and PTX."""
    return elf(*(fatbin(cubin(70), cubin(75), ptx(75, size, f"{word}{n}")) for n in range(count)))


NATIVE = elf(fatbin(cubin(80), cubin(90)))
OLD = old_library()


def tar(files):
    """A value is a file's bytes, a directory's mode, "->target" for a symbolic link or "=>target" for a hard one."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, value in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(value, int):
                info.type, info.mode = tarfile.DIRTYPE, value
            elif isinstance(value, str):
                info.type, info.linkname = tarfile.SYMTYPE if value[0] == "-" else tarfile.LNKTYPE, value[2:]
            else:
                info.size = len(value)
            archive.addfile(info, io.BytesIO(value) if info.size else None)
    return out.getvalue()


def zip_of(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def sha(data):
    return hashlib.sha256(data).hexdigest()


def configuration(tars, arch, settings):
    history = [{"created_by": "ENV A=1", "empty_layer": True}] + [{"created_by": f"RUN step {n + 1}"} for n in range(len(tars))]
    rootfs = {"diff_ids": ["sha256:" + sha(layer) for layer in tars]}
    return json.dumps({"os": "linux", "architecture": arch, "config": settings, "history": history, "rootfs": rootfs}).encode()


def docker_files(*layers, **settings):
    """What `docker save` wrote before version 25. The layers stand in reverse, so only the manifest gives their order."""
    tars = [tar(layer) for layer in layers]
    names = [f"{n:064x}/layer.tar" for n in range(len(tars))]
    manifest = json.dumps([{"Config": "config.json", "RepoTags": ["app:1"], "Layers": names}]).encode()
    return {**dict(reversed(list(zip(names, tars)))), "config.json": configuration(tars, "amd64", settings), "manifest.json": manifest}


def oci_files(*layers, other_platform=None, **settings):
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def blob(data):
        files["blobs/sha256/" + sha(data)] = data
        return {"digest": "sha256:" + sha(data), "size": len(data)}

    def manifest(contents, arch):
        tars = [tar(layer) for layer in contents]
        body = {"config": blob(configuration(tars, arch, settings)), "layers": [blob(gzip.compress(t, mtime=0)) for t in tars]}
        return {**blob(json.dumps(body).encode()), "platform": {"os": "linux", "architecture": arch}}

    manifests = [manifest(layers, "amd64")] + ([manifest(other_platform, "arm64")] if other_platform else [])
    files["index.json"] = json.dumps({"manifests": [blob(json.dumps({"manifests": manifests}).encode())]}).encode()
    return files
