"""Figures that need a GPU, each beside an independent measurement from the same run.

OLD_CUDA names a folder with the libraries of CUDA 10.2, and JIT_FILES further files to time, separated by colons.
"""
import json
import os
import re
import subprocess
import sys
from statistics import median
from time import monotonic

from support.harness import KIT, PROGRAM

OLD = os.environ.get("OLD_CUDA", "")


def outside(probe, *words, env=None):
    return subprocess.run(list(map(str, words)), env=probe.environment(env=env), capture_output=True, text=True, check=True).stdout


def bare(probe, *words, env=None):
    return json.loads(outside(probe, KIT / "bare", *words, env=env))


def ratio(name, ours, theirs):
    print(f"{name}: {ours:.5g} against {theirs:.5g}, ratio {ours / theirs:.3f}")


def jit_ms(result):
    return sum(file["targets"][0]["jit"]["time_ms"] for file in result.report["files"] if file["targets"][0]["jit"])


def init(probe):
    """Also compares each run with the next, and with one that has more work queues."""
    results, others = [], []
    for run in range(11):
        results.append(probe("init", save=f"init-{run}.json"))
        others += [bare(probe)]
    print("init: seconds", [round(result.seconds, 2) for result in results], "warnings", set().union(*(r.problems for r in results)))
    for name in ("driver_init", "context_create"):
        ratio(name + " ms", median(r.phases()[name]["median_ms"] for r in results), median(other[name] for other in others))
    print("largest unattributed share", max(r.phases()["unattributed"]["first_ms"] / r.phases()["cold_start"]["first_ms"] for r in results))
    print("diff of unchanged pairs: statuses", [probe("diff", f"init-{n}.json", f"init-{n + 1}.json", "--fail-on-regression", 5).status for n in range(10)])
    probe("init", save="queues.json", env={"CUDA_DEVICE_MAX_CONNECTIONS": 32})
    worse = probe("diff", "init-0.json", "queues.json", "--fail-on-regression", 5, save="diff.json")
    print("diff with 32 queues: status", worse.status, worse.report["summary"])


def npp(probe):
    real = float(outside(probe, KIT / "first_call", "npp", OLD, env={"CUDA_CACHE_PATH": probe.folder / "empty"}))
    result = probe("init", f"{OLD}/libnpps.so.10", "--jit-budget", 0, "--runtime", f"{OLD}/libcudart.so.10.2", save="init-npp.json")
    traced = probe("run", "--cold", "--repeat", 2, "--", KIT / "first_call", "npp", OLD, env={"CUDA_INJECTION64_PATH": KIT / "cupti_jit.so"}, save="run.json")
    print("init: status", result.status, result.finding("ptx-jit")["summary"], "\nrun:", traced.report["summary"])
    ratio("init's JIT ms against the first NPP call", jit_ms(result), real)
    ratio("that call again, traced, against the first time", float(traced.out.split()[0]), real)
    ratio("run's JIT ms against CUPTI", traced.share("ptx_jit"), float(re.search(r"cupti_compile_ms (\S+)", traced.err)[1]))
    ratio("scan's estimate", jit_ms(probe("scan", f"{OLD}/libnpps.so.10")), real)
    print("second start: JIT ms", traced.share("ptx_jit", 1), "cache hits", traced.report["run"]["starts"][1]["cache_hits"])


def cublas(probe):
    files = [f"{OLD}/libcublas.so.10", f"{OLD}/libcublasLt.so.10"]
    estimate = probe("init", *files)
    warm = probe("warm", *files, save="warm.json")
    print("init seconds", estimate.seconds, "\nwarm:", warm.report["summary"], "\nagain:", probe("warm", *files).report["summary"])
    ratio("warm ms against its longest module", warm.seconds * 1000, max(module["compile_ms"] for module in warm.report["warm"]["modules"]))
    print("cublasCreate ms after warm", outside(probe, KIT / "first_call", "cublas", OLD))
    real = float(outside(probe, KIT / "first_call", "cublas", OLD, env={"CUDA_CACHE_PATH": probe.folder / "empty"}))
    ratio("init's estimate against a cold cublasCreate", jit_ms(estimate), real)
    ratio("scan's estimate against it", jit_ms(probe("scan", *files)), real)
    ratio("it against warm", real, warm.seconds * 1000)


def estimates(probe):
    for path in filter(None, os.environ.get("JIT_FILES", "").split(":")):
        timed = probe("init", path, "--runs", 1, "--jit-budget", "30s")
        jit = timed.report["files"][0]["targets"][0]
        ratio(f"{os.path.basename(path)} ({jit['jit']['compiled_ptx_bytes']} of {jit['jit_ptx_bytes']} bytes compiled)", jit_ms(probe("scan", path)), jit_ms(timed))


def what_if(probe):
    result = probe("init", "--what-if", save="what-if.json")
    trials = result.report["what_if"][0]
    print("what-if seconds", result.seconds, {trial["name"]: (trial["time"] or {}).get("change") for trial in trials["trials"]})
    combined = trials["combined"]
    if combined is None:
        print("no remedy without a cost helped, so there is no promise to check")
        return
    print("lines:", combined["commands"])
    settings = dict(line.split()[1].split("=") for line in combined["commands"] if line.startswith("export"))
    before = median(sum(bare(probe).values()) for _ in range(7))
    holder = probe.spawn("hold", stderr=subprocess.PIPE) if "gpuprobe hold" in str(combined["commands"]) else None
    if holder:
        holder.stderr.readline()
    after = median(sum(bare(probe, env=settings).values()) for _ in range(7))
    if holder:
        holder.terminate()
        holder.wait()
    ratio("saving ms in another program against the promise", before - after, combined["time"]["before_ms"] - combined["time"]["after_ms"])


def copy(probe):
    print("copy seconds", probe("copy", save="copy.json").seconds)
    pairs = [(probe("copy", "--sizes", "1,256MiB").report["copy"]["gpus"][0]["curves"][2]["points"], bare(probe, "copy")) for _ in range(5)]
    for at, name in enumerate(("small_copy", "large_copy")):
        ratio(name + " ms", median(ours[at]["steady"]["median_ms"] for ours, _ in pairs), median(theirs[name] for _, theirs in pairs))


def overhead(probe):
    loops = [(json.loads(probe("run", "--", KIT / "bare", "launch", 60000).out)["launch"], bare(probe, "launch", 60000)["launch"]) for _ in range(11)]
    print("steady launch, traced over plain: median of pairs", median(a / b for a, b in loops))
    code = "import time, torch; (torch.ones(9, device='cuda') * 2).sum().item(); print(time.monotonic(), flush=True); import os; os._exit(0)"

    def start_ms(*prefix):
        begun = monotonic()
        return (float(outside(probe, *prefix, sys.executable, "-c", code)) - begun) * 1000

    start_ms()
    starts = [(start_ms(PROGRAM, "run", "--"), start_ms()) for _ in range(7)]
    print("PyTorch start ms", median(b for _, b in starts), "traced over plain:", sorted(round(a / b, 3) for a, b in starts))
