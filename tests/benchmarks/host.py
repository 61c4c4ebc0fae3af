"""Figures that need no GPU, each as a ratio within one run. CUOBJDUMP and CUDA_LIBRARIES name the yardsticks."""
import glob
import json
import os
import re
import resource
import shutil
import subprocess
import time

from support.harness import KIT, PROGRAM, REPORTS
from support.samples import NATIVE, tar

CUOBJDUMP = os.environ.get("CUOBJDUMP", "cuobjdump")
FOLDERS = os.environ.get("CUDA_LIBRARIES", "/usr/local/cuda/lib64").split(":")


def measure(*words, repeats=3):
    """The best time in seconds, and the most resident MiB."""
    best, memory = 1e9, 0
    for _ in range(repeats):
        begun = time.monotonic()
        done = subprocess.run(["/usr/bin/time", "-f", "%M", *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        best, memory = min(best, time.monotonic() - begun), max(memory, int(done.stderr.split()[-1]) / 1024)
    return best, memory


def compare(name, ours, theirs):
    print(f"{name}: {ours[0]:.3f} s in {ours[1]:.0f} MiB against {theirs[0]:.3f} s, ratio {ours[0] / theirs[0]:.3f}")


def scan(probe):
    library = glob.glob(FOLDERS[0] + "/libcublasLt.so.*")[0]
    compare("cuBLASLt against cuobjdump -lelf", measure(PROGRAM, "scan", library, "--arch", 90), measure(CUOBJDUMP, "-lelf", library))
    for count in (20_000, 200_000):
        probe.write(str(count), tar({f"d{n // 100}/f{n}": NATIVE if n % 100 == 0 else b"text" for n in range(count)}))
    compare("200,000 files against 20,000", *(measure(PROGRAM, "scan", probe.folder / name, "--arch", 90) for name in ("200000", "20000")))


def image(probe):
    """One layer for each of the folders."""
    steps = [["init", "--layout", "oci"], ["new", "--image", "oci:a"]]
    steps += [["insert", "--rootless", "--image", "oci:a", os.path.realpath(folder), f"/lib{n}"] for n, folder in enumerate(FOLDERS)]
    for step in steps:
        subprocess.run(["umoci", *step], cwd=probe.folder, check=True)
    layers = [path for path in (probe.folder / "oci/blobs/sha256").iterdir() if path.stat().st_size > 100_000]
    name = f"image of {sum(path.stat().st_size for path in layers) / 1e9:.1f} GB"
    scanning = [PROGRAM, "scan", probe.folder / "oci", "--arch", 90]
    unpacking = measure("gzip", "-t", *layers, repeats=1)
    compare(name + " against gzip -t", measure(*scanning, repeats=1), unpacking)
    compare("the same on one core", measure("taskset", "-c", 0, *scanning, repeats=1), unpacking)


def environment(probe):
    """The scan of the PyTorch environment in ENVIRONMENT, against the same scan by the gpuprobe in BASELINE."""
    def once(program):
        def cpu_time():
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return usage.ru_utime + usage.ru_stime

        wall, cpu = time.monotonic(), cpu_time()
        subprocess.run([program, "scan", os.environ["ENVIRONMENT"], "--arch", "90"], stdout=subprocess.DEVNULL, check=False)
        return time.monotonic() - wall, cpu_time() - cpu

    # The two take turns, so that other work on the machine slows both alike.
    ours, theirs = zip(*[(once(PROGRAM), once(os.environ["BASELINE"])) for _ in range(9)])
    for name, our_times, their_times in zip(("wall time", "CPU time"), zip(*ours), zip(*theirs)):
        print(f"{name}: {min(our_times):.3f} s against {min(their_times):.3f} s, ratio {min(our_times) / min(their_times):.3f}")


def fleet(probe):
    for count in (1000, 10_000):
        (probe.folder / str(count)).mkdir()
        for node in range(count):
            shutil.copy(REPORTS / "init.json", probe.folder / f"{count}/{node}.json")
    many = measure(PROGRAM, "fleet", probe.folder / "10000")
    parsing = measure(KIT / "parse_only", probe.folder / "10000")
    compare("10,000 reports against parsing them", many, parsing)
    compare("the same on one core", measure("taskset", "-c", 0, PROGRAM, "fleet", probe.folder / "10000"), parsing)
    compare("10,000 against 1,000", many, measure(PROGRAM, "fleet", probe.folder / "1000"))


def oracle(probe):
    """Lists each difference from cuobjdump in architectures and in bytes of PTX."""
    files = json.loads(probe.plain("scan", *FOLDERS, "--json", "-", "--no-redact").out)["files"]
    for file in files:
        listed = subprocess.getoutput(f"{CUOBJDUMP} -all -lelf -lptx {file['path']}")
        differences = {}
        for key, ending in (("cubin_archs", "cubin"), ("ptx_archs", "ptx")):
            differences[key] = {arch.rstrip("f") for arch in file[key]} ^ set(re.findall(rf"\.(sm_\d+a?)f?\.{ending}", listed))
        folder = probe.folder / os.path.basename(file["path"])
        folder.mkdir(exist_ok=True)
        subprocess.run([CUOBJDUMP, "-all", "-xptx", "all", file["path"]], cwd=folder, capture_output=True)
        sizes = [path.stat().st_size for path in folder.iterdir()]
        shutil.rmtree(folder)
        print(folder.name, {key: sorted(value) for key, value in differences.items() if value}, "PTX", file["ptx_bytes"] - sum(sizes), "bytes more in", len(sizes), "images;",
              file["on_demand_modules"], "on demand")
