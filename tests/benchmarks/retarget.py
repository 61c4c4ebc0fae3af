"""retarget beside the driver's JIT and beside warm, in one run on a GPU. support/old_cuda.py names the inputs."""

from statistics import median

from benchmarks.gpu import ratio

from support.old_cuda import CUBLAS, copy_cupy, first_malloc, jit_gemm, local_arch, retargeted_gemm


def cupy(probe):
    modules = copy_cupy(probe)
    before = first_malloc(probe)
    result = probe("retarget", *modules, "--arch", local_arch(probe), "--in-place", save="retarget-cupy.json")
    print("retarget:", result.report["summary"], "\nafterwards:", first_malloc(probe))
    ratio("retarget seconds against the first malloc's JIT (goal 0.2)", result.seconds, before["seconds"])


def cublas(probe):
    result = probe("retarget", *CUBLAS, "--arch", local_arch(probe), "--output", "out", save="retarget-cublas.json")
    warm = probe("warm", *CUBLAS, "--gpu", 0, save="warm-cublas.json")
    print("retarget:", result.report["summary"], "\nwarm:", warm.report["summary"])
    ratio("retarget seconds against warm (goal under 1)", result.seconds, warm.seconds)
    pairs = [(retargeted_gemm(probe, probe.folder / "out"), jit_gemm(probe)) for _ in range(3)]
    for name in ("sgemm", "dgemm"):
        hashes = {result[name]["hash"] for pair in pairs for result in pair}
        print(name, "is bit-identical:", len(hashes) == 1)
        native_ms = median(native[name]["ms"] for native, _ in pairs)
        jit_ms = median(compiled[name]["ms"] for _, compiled in pairs)
        ratio(f"{name} ms against the JIT's (goal within 3%)", native_ms, jit_ms)
