import os
import pathlib
import signal
import subprocess

import pytest
from support.clock import scripted_probe  # noqa: F401
from support.harness import KIT, LASTING_DISK, eventually
from support.samples import MB, NATIVE, OLD, elf, fatbin, cubin, old_library, ptx
from support.servers import LOADED_MODULE


def test_a_healthy_gpu(probe):
    result = probe("init", fake="delay.cuInit=60;delay.cuDevicePrimaryCtxRetain=120")
    phases = result.phases()
    assert (result.status, result.problems) == (0, set())
    assert all(phase["first_ms"] is not None and len(phase["samples_ms"]) == 3 for phase in phases.values())
    assert {"cuda_malloc_bare", "cuda_malloc_in_context", "jit_cold", "jit_cached", "native_load", "context_release"} < set(phases)
    assert phases["driver_init"]["median_ms"] >= 60 and phases["context_create"]["median_ms"] >= 120
    assert phases["cuda_malloc_bare"]["median_ms"] >= 180 > phases["cuda_malloc_in_context"]["median_ms"]
    parts = ["driver_load", "driver_init", "device_query", "context_create", "first_allocation", "unattributed"]
    assert sum(phases[part]["first_ms"] for part in parts) == pytest.approx(phases["cold_start"]["first_ms"])
    assert result.report["gpus"][0]["context_memory_bytes"] == 500 << 20
    assert {row["kind"] for row in result.report["gpus"][0]["allocations"]} == {"device", "device_held", "pool", "pinned"}
    assert max(map(len, result.out.splitlines())) <= 80
    # Only the saved report masks the home directory, which moves the line breaks.
    assert probe.plain("show", "report.json").out.split() == result.out.replace(str(probe.home), "~").split()
    assert not [*probe.home.iterdir(), *probe.scratch.iterdir()]


def test_eight_gpus_of_mixed_architectures(probe):
    result = probe("init", "--runs", 1, probe.write("libold.so", OLD), fake="gpus=70,70,75,80,80,90,90,90;jit_ms_per_mb=1100")
    verdicts = {target["arch"]: target["verdict"] for target in result.report["files"][0]["targets"]}
    assert (result.status, len(result.report["gpus"])) == (1, 8)
    assert verdicts == {"sm_70": "native", "sm_75": "native", "sm_80": "jit", "sm_90": "jit"}
    assert "CUDA 10.2" in result.finding("ptx-jit")["summary"] and "CUDA 11.0" in result.finding("ptx-jit")["remedy"]


def test_selecting_gpus_and_mig_instances(probe):
    assert [gpu["index"] for gpu in probe("init", "--runs", 1, "--gpu", "GPU-ab20,1", fake="gpus=80,80,90").report["gpus"]] == [2, 1]
    assert [gpu["mig"] for gpu in probe("init", "--runs", 1, fake="mig=3").report["gpus"]] == [True] * 3
    wrong = probe.plain("init", "--gpu", 5)
    assert wrong.status == 2 and "matches no GPU" in wrong.err


def test_jit_is_the_sum_of_modules_and_an_estimate_past_the_budget(probe):
    probe.write("libold.so", old_library(MB // 2, 24))
    whole = probe("init", "--runs", 1, "libold.so", "--jit-budget", 0, fake="jit_ms_per_mb=100").report["files"][0]["targets"][0]["jit"]
    assert (whole["basis"], whole["compiled_modules"]) == ("measured", 24) and whole["time_ms"] >= 1200
    probe.write("libold.so", old_library(MB // 2, 200))
    part = probe("init", "--runs", 1, "libold.so", "--jit-budget", "2s", fake="jit_ms_per_mb=800").report["files"][0]["targets"][0]["jit"]
    assert part["basis"] == "estimated" and 0 < part["compiled_modules"] < 200 and part["time_ms"] >= 80_000
    rate = probe("scan", "libold.so", "--arch", 90, "--calibration", "report.json", save="scan.json").report["files"][0]["targets"][0]["jit"]
    assert rate["time_ms"] == pytest.approx(part["time_ms"])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core gets one worker")
def test_workers_that_slow_each_other_do_not_inflate_the_figure(probe):
    result = probe("init", "--runs", 1, probe.write("a", old_library(MB, 4)), "--jit-budget", 0, fake="jit_ms_per_mb=200;company=2;crowding=8")
    # Alone it takes 800 ms, and uncorrected 6,400.
    assert result.report["files"][0]["targets"][0]["jit"]["time_ms"] == pytest.approx(800, rel=0.01)


FILES = {"old": OLD, "native": NATIVE, "turing": elf(fatbin(cubin(75))), "new": elf(fatbin(ptx(80, isa=(9, 0)))),
         "part": elf(fatbin(cubin(90)), fatbin(cubin(100))), "built13": elf(fatbin(cubin(90), ptx(90, isa=(9, 0))))}
DOCKER = {"/.dockerenv": "", "/proc/self/mounts": "overlay / overlay rw 0 0\n"}
WSL = {"/proc/sys/kernel/osrelease": "5.15-microsoft-standard-WSL2"}
HMM = {"/sys/module/nvidia_uvm/parameters/uvm_disable_hmm": "N"}
POWER = "/sys/bus/pci/drivers/nvidia/0000:01:00.0/power/runtime_status"


def fake(script, *words, **more):
    return {"fake": script, "words": words, **more}


def env(*words, **variables):
    return {"env": variables, "words": words}


# For each code: a case that raises it, and a near one that must not.
CASES = {
    "ptx-jit": (fake("", "old"), fake("gpus=75", "old")),
    "no-kernel-image": (fake("", "turing"), fake("gpus=75", "turing")),
    "ptx-too-new": (fake("driver=12020", "new"), fake("", "new")),
    "partial-image": (fake("", "part"), fake("", "native")),
    "driver-too-old": (fake("driver=12020", "built13"), fake("", "built13")),
    "jit-cache-disabled": (env(CUDA_CACHE_DISABLE=1), env(CUDA_CACHE_DISABLE=0)),
    "jit-cache-unwritable": (env(CUDA_CACHE_PATH="old/cache"), env(CUDA_CACHE_PATH="fresh/cache")),
    "jit-cache-no-home": (env(HOME=None), env(HOME=None, CUDA_CACHE_PATH="cache")),
    "jit-cache-too-small": (env("old", CUDA_CACHE_MAXSIZE=1_500_000), env("old", CUDA_CACHE_MAXSIZE=9_000_000)),
    "jit-cache-ephemeral": ({"machine": DOCKER}, {"machine": {**DOCKER, "/proc/self/mounts": "o / overlay rw\nd /srv ext4 rw\n"}, **env(CUDA_CACHE_PATH="/srv/c")}),
    "jit-cache-network": ({"machine": {"/proc/self/mounts": "n /tmp nfs4 rw\n"}, **env(CUDA_CACHE_PATH="/tmp/c")}, {"machine": {"/proc/self/mounts": "n /mnt nfs4 rw\n"}}),
    "jit-forced": (env(CUDA_FORCE_PTX_JIT=1), env(CUDA_FORCE_PTX_JIT=0, CUDA_FORCE_JIT=1)),
    "jit-disabled": (env(CUDA_DISABLE_PTX_JIT=1), env(CUDA_DISABLE_PTX_JIT=0)),
    "eager-loading": (env(CUDA_MODULE_LOADING="EAGER"), env(CUDA_MODULE_LOADING="LAZY")),
    "misspelt-variable": (env(CUDA_CACHE_MAX_SIZE=1), env(CUDA_HOME="/x", CUDA_VERSION=12)),
    "invalid-variable": (env(CUDA_CACHE_MAXSIZE="4G"), env(CUDA_CACHE_MAXSIZE=2**32)),
    "many-work-queues": (env(CUDA_DEVICE_MAX_CONNECTIONS=32), env(CUDA_DEVICE_MAX_CONNECTIONS=8)),
    "stub-driver": (fake("fail.cuInit=34"), fake("fail.cuInit=100")),
    "driver-mismatch": (fake("fail.cuInit=803"), fake("fail.cuInit=804")),
    "compat-driver": (fake("fail.cuInit=804"), fake("fail.cuInit=803")),
    "wsl-wrong-driver": (fake("fail.cuInit=100", machine=WSL), fake("", machine=WSL)),
    "no-gpu": (env(CUDA_VISIBLE_DEVICES=""), env(CUDA_VISIBLE_DEVICES="0")),
    "fabric-not-ready": (fake("fail.cuInit=802"), fake("fail.cuInit=999")),
    "mig-no-instance": (fake("mig=0"), fake("mig=1")),
    "mps-unavailable": (fake("fail.cuInit=805"), env(CUDA_MPS_PIPE_DIRECTORY="mps")),
    "mps-active": (env(CUDA_MPS_PIPE_DIRECTORY="mps"), env(CUDA_MPS_PIPE_DIRECTORY="home")),
    "uvm-fault": (fake("fail.cuInit=3", machine=HMM), fake("fail.cuInit=3;fail.nvmlInit=9", machine=HMM)),
    "jit-compiler-missing": (fake("fail.cuModuleLoadData=221"), fake("fail.cuModuleLoadData=218")),
    "runtime-too-new": (fake("fail.cudaMalloc=35", "--runtime", KIT / "fakes/libcudart.so"), fake("fail.cudaMalloc=35")),
    "persistence-off": (fake("persistence=0"), fake("")),
    "slow-driver-init": (fake("delay.cuInit=1010"), fake("delay.cuInit=1010;persistence=0")),
    "many-gpus": (fake("gpus=90,90,90,90;init_per_gpu=80", "--gpu", 0), fake("gpus=90,90;delay.cuInit=400", "--gpu", 0)),
    "gpu-busy": (fake("processes=2;others_mib=4000"), fake("others_mib=4")),
    "gpu-suspended": ({"machine": {POWER: "suspended"}}, {"machine": {POWER: "active"}}),
    "cuda-error": (fake("fail.cuLaunchKernel=719"), fake("fail.cuMemHostAlloc=0")),
    "worker-crashed": (fake("crash.cuMemAlloc=1"), fake("crash.nvmlInit=1")),
    "worker-hung": (fake("hang.cuInit=1", "--timeout", "500ms"), fake("delay.cuInit=300", "--timeout", "20s")),
    "wrong-result": (fake("corrupt=kernel"), fake("")),
    "over-budget": (fake("delay.cuInit=50", "--budget", "driver_init=10ms"), fake("", "--budget", "driver_init=20s")),
}


@pytest.mark.parametrize("code", CASES)
def test_finding(probe, code):
    for name, data in {**FILES, "mps/control": b""}.items():
        probe.write(name, data)
    for case, expected in zip(CASES[code], (True, False)):
        options = dict(case)
        result = probe("init", "--runs", 1, *options.pop("words", ()), **options)
        assert (code in result.codes) == expected, result.out
        assert (result.status == 3) == bool(result.report["failures"])


def test_persistence_is_a_warning_only_with_a_slow_init(probe):
    assert probe("init", "--runs", 1, fake="persistence=0").problems == set()
    assert probe("init", "--runs", 1, fake="persistence=0;delay.cuInit=1010").problems == {"persistence-off"}


@pytest.mark.parametrize("fault", ["hang", "crash"])
def test_one_bad_gpu_does_not_stop_the_rest(probe, fault):
    result = probe("init", "--runs", 1, "--timeout", "2s", fake=f"gpus=90,90,90;{fault}.cuDevicePrimaryCtxRetain@1=1")
    assert result.status == 3
    assert [(one["gpu"], one["phase"], one["kind"]) for one in result.report["failures"]] == [(1, "context_create", fault)]
    assert "driver_init" in result.phases(1) and "context_release" in result.phases(0) and "context_release" in result.phases(2)
    assert not probe.processes()


def test_an_old_driver_skips_what_it_lacks(probe):
    result = probe("init", "--runs", 1, fake="driver=11040", env={"LD_LIBRARY_PATH": f"{KIT}/old-driver:{KIT}/fakes"})
    assert result.status == 0 and "cuMemAllocAsync" in result.phases()["first_pool_allocation"]["skipped"]


needs_no_driver = pytest.mark.skipif("libcuda.so.1" in subprocess.getoutput("/sbin/ldconfig -p"), reason="a real driver is installed")


@needs_no_driver
@pytest.mark.parametrize("words", [["init"], ["init", "--what-if"], ["warm", "old"], ["copy"]])
def test_no_driver(probe, words):
    probe.write("old", OLD)
    result = probe(*words, env={"LD_LIBRARY_PATH": None}, machine=LOADED_MODULE)
    assert (result.status, result.problems) == (3, {"no-driver"})


@needs_no_driver
def test_the_toolkits_own_stub(probe):
    stubs = list(pathlib.Path("/usr/local").glob("cuda/lib64/stubs"))
    if not stubs:
        pytest.skip("this toolkit has no stub")
    result = probe("init", env={"LD_LIBRARY_PATH": stubs[0]}, machine=LOADED_MODULE)
    assert (result.status, result.problems) == (3, {"stub-driver"})


def test_the_gate(probe):
    words = ["init", "--runs", 1, probe.write("old", OLD)]
    assert [probe(*words, *more, machine=LASTING_DISK).status for more in ([], ["--fail-on", "warning"], ["--fail-on", "warning", "--ignore", "ptx-jit"])] == [0, 1, 0]
    assert probe(*words, "--budget", "cold_start=50ms", "--fail-on", "never").status == 0


def test_personal_data_is_masked(probe):
    home = probe.folder / "zorblat"
    library = probe.folder / probe.write("zorblat/lib.so", OLD)
    planted = {"USER": "zorblat", "HOME": home, "HF_TOKEN": "hf_Qq7plantedplantedplanted"}
    for words in (["init", "--runs", 1, library], ["run", "--", "true", "--api-key", "Qq7planted", f"{home}/x"]):
        result = probe(*words, env=planted)
        assert "Qq7planted" not in result.out + result.err
        text = (probe.folder / "report.json").read_text()
        assert not [secret for secret in ("zorblat", "Qq7planted", "ab00cdcd") if secret in text]
    assert "ab00cdcd" in str(probe("init", "--runs", 1, "--no-redact", env=planted).report)


def test_ctrl_c_leaves_nothing(probe):
    process = probe.spawn("init", fake="hang.cuDevicePrimaryCtxRetain=1")
    eventually(lambda: len(probe.processes()) > 1)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == -signal.SIGINT
    assert not probe.processes() and not list(probe.scratch.iterdir())


def test_a_jetson_has_a_smaller_cache_by_default(probe):
    sizes = [probe("init", "--runs", 1, machine=machine).report["cache"]["max_bytes"] for machine in ({}, {"/etc/nv_tegra_release": "# R36"})]
    assert sizes == [1 << 30, 256 << 20]


def test_what_if_finds_the_planted_remedy_only(probe):
    result = probe("init", "--what-if", "--runs", 1, fake="context_per_queue=20")
    what_if = result.report["what_if"][0]
    trials = {trial["name"]: trial for trial in what_if["trials"]}
    assert what_if["trials"][0]["name"] == "one_queue" and trials["control"]["time"]["change"] == "inconclusive"
    assert trials["eager_loading"]["memory_saved_bytes"] == -300 << 20 and trials["one_gpu"]["skipped"]
    assert what_if["combined"] is None
    assert "streams" in trials["one_queue"]["price"]
    assert "At a cost: one work queue saves" in result.out


def test_what_if_names_one_gpu_as_the_list_in_force_does_and_sets_it_apart(probe):
    result = probe("init", "--what-if", "--runs", 1, fake="gpus=90,90,90;init_per_gpu=60", env={"CUDA_VISIBLE_DEVICES": "2,1", "CUDA_MODULE_LOADING": "EAGER"})
    assert result.report["what_if"][0]["combined"]["commands"] == ["export CUDA_MODULE_LOADING=LAZY"]
    assert result.report["what_if"][0]["trials"][0]["commands"] == ["export CUDA_VISIBLE_DEVICES=2"]
