"""`run --what-if` on a server with planted costs. How it spends its starts is tested in unit/trials."""

import compileall
import json
import pathlib
import shutil
import signal
import socket
import subprocess
import sys
import timeit

import pytest

from support.harness import KIT, LASTING_DISK, PROGRAM, ROOT, eventually
from support.workstation import outside_containers

INDUCTOR = "torch._inductor.compile_fx"
JAX = "jax._src.compiler"
CONTAINER = {"/.dockerenv": "", "/proc/self/mounts": "overlay / overlay rw 0 0\n"}


@pytest.fixture(autouse=True)
def application(probe):
    shutil.copytree(ROOT / "tests/programs/tunable", probe.folder / "app", ignore=shutil.ignore_patterns("__pycache__"))
    # On a slow machine, compiling even these few lines would be worth a trial.
    compileall.compile_dir(probe.folder / "app", quiet=1)


@pytest.fixture
def cost():
    """Seconds that stand far out of this machine's noise, however slow or busy it is."""
    starts = timeit.repeat(lambda: subprocess.run([sys.executable, "-c", "import socket"], check=True), number=1)
    return max(0.7, 10 * max(starts))


@pytest.fixture
def hub():
    """The port of a hub that never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def words(*costs):
    return ["--what-if", "--until", "^ready", "--", sys.executable, "app/serve.py", *costs]


def environment(probe, **more):
    return {"START_LOG": probe.folder / "starts.log", **more}


def what_if(probe, *costs, options=(), machine=CONTAINER, **env):
    result = probe("run", *options, *words(*costs), env=environment(probe, **env), machine=machine)
    return result, result.report["run"]["what_if"]


def start_count(probe):
    log = probe.folder / "starts.log"
    return len(log.read_text().splitlines()) if log.exists() else 0


def outcomes(found):
    return {trial["label"]: trial["outcome"] for trial in found["trials"] if trial["outcome"] != "skipped"}


def lines_to_paste(result):
    """The shell lines on the terminal, which unlike those of an export have the true command."""
    return result.err.split("in a shell:")[1].strip().split("\n\n")[0].splitlines()


def users_files(probe):
    folders = (probe.home, probe.scratch, probe.folder / "app")
    return {path: path.stat().st_mtime_ns for folder in folders for path in folder.rglob("*")}


def test_what_helps_is_handed_over_and_what_breaks_is_not(probe, hub, cost):
    probe.write("app/cache/fxgraph/another", "")
    before = users_files(probe)
    costs = f"{INDUCTOR}={2 * cost}", f"{JAX}={cost}", "huggingface_hub=fails"
    result, found = what_if(probe, *costs, HUB_PORT=hub, TORCHINDUCTOR_CACHE_DIR=probe.folder / "app/cache")
    assert result.status == 0
    assert users_files(probe) == before
    assert not probe.processes()
    assert found["start_count"] == start_count(probe)
    assert found["emptied_caches"] == ["Inductor", "JAX"]
    assert list(outcomes(found).items()) == [
        ("Inductor cache", "saves"),
        ("JAX cache", "saves"),
        ("Hugging Face offline", "failed"),
    ]
    assert "the model is not in the cache" in result.err
    assert result.out == "ready\n"
    assert result.err.index("several times") < result.err.index("To try: JAX") < result.err.index("start 2,")

    best = found["best"]
    assert best["time"] == found["combined"]["time"]
    left = {cause["kind"] for cause in best["left"]}
    assert "network" in left
    assert "compile" not in left
    assert f"ENV TORCHINDUCTOR_CACHE_DIR={best['volume']['folder']}/inductor" in best["dockerfile"]["commands"]
    assert "HF_HUB_OFFLINE" not in json.dumps(best)
    assert best["shell"]["commands"][-1].endswith("'huggingface_hub=<secret>'")
    assert "=fails" not in json.dumps(result.report)

    check = f"gpuprobe run --until ^ready --json after.json -- {sys.executable} app/serve.py {' '.join(costs)}"
    env = probe.environment(env=environment(probe, HUB_PORT=hub, PATH=f"{PROGRAM.parent}:/usr/bin:/bin"))
    subprocess.run(["sh", "-ec", "\n".join([*lines_to_paste(result), check])], cwd=probe.folder, env=env, check=True)
    after = json.loads((probe.folder / "after.json").read_text())["run"]["starts"][0]["profile"]
    assert "compile" not in {cause["kind"] for cause in after["causes"]}


def test_a_remedy_that_does_not_help(probe, hub, cost):
    result, found = what_if(probe, f"huggingface_hub={cost}", HUB_PORT=hub)
    assert outcomes(found) == {"Hugging Face offline": "slower"}
    assert found["best"] is None
    assert "No remedy that was tried" in result.report["summary"]


def test_a_trial_that_hangs_is_stopped(probe, hub):
    result, found = what_if(probe, "huggingface_hub=hangs", HUB_PORT=hub)
    assert result.status == 0
    assert outcomes(found) == {"Hugging Face offline": "not_ready"}
    assert not probe.processes()


def test_bytecode_is_tried_without_writing_any(probe):
    functions = "".join(f"def f{n}(a, b):\n    return [a * x + {n} for x in b if x > a]\n" for n in range(8000))
    probe.write("app/tables/__init__.py", functions + "def start(_): pass\n")
    before = users_files(probe)
    result, found = what_if(probe, "tables", options=["--no-redact"])
    assert users_files(probe) == before
    assert outcomes(found) == {"bytecode": "saves"}
    assert "PYTHONDONTWRITEBYTECODE is set" not in result.err
    assert str(probe.folder / "app") in found["best"]["dockerfile"]["commands"][-1]


def test_with_nothing_to_gain_it_starts_once(probe):
    result, _ = what_if(probe)
    assert start_count(probe) == 1
    assert "nothing to gain" in result.report["summary"]


def test_a_cache_on_a_volume_is_no_gain(probe):
    cache = probe.folder / "volume"
    result, found = what_if(probe, f"{INDUCTOR}=0.3", machine=LASTING_DISK, TORCHINDUCTOR_CACHE_DIR=cache)
    assert start_count(probe) == 2
    assert found["lasting_caches"] == ["Inductor"]
    assert "nothing to gain" in result.report["summary"]


def test_outside_a_container_both_starts_are_named(probe, cost):
    costs = [f"{INDUCTOR}={cost}"]
    probe("run", *words(*costs)[1:], env=environment(probe))
    result, found = what_if(probe, *costs, **outside_containers(probe))
    assert "as it is, with your own caches" in result.err
    assert found["as_it_is"]["time_ms"] < found["best"]["time"]["before_ms"] - 500 * cost
    assert not found["as_it_is"]["fills_caches"]
    assert "a new container takes" in result.report["summary"]
    assert "As it is here" in result.report["summary"]


def test_a_cache_that_a_launch_script_places_is_not_called_empty(probe, cost):
    script = ["sh", "-c", 'TORCHINDUCTOR_CACHE_DIR=$PWD/real exec "$@"', "sh"]
    command = words(f"{INDUCTOR}={cost}")
    result = probe("run", *command[:4], *script, *command[4:], env=environment(probe), machine=CONTAINER)
    found = result.report["run"]["what_if"]
    assert "the next one is the baseline" in result.err
    assert (found["emptied_caches"], found["best"]) == ([], None)
    assert found["placed_caches"] == ["TORCHINDUCTOR_CACHE_DIR"]

    # A hit is too brief for any sample.
    cold = probe("run", "--cold", *command[1:4], *script, *command[4:], env=environment(probe))
    assert "--cold could not empty the Inductor cache" in cold.finding("framework-cache")["summary"]


def test_cold_leaves_downloads_where_they_are(probe):
    result = probe("run", "--cold", "--", "printenv", "FLASHINFER_CUBIN_DIR")
    assert result.out == f"{probe.home}/.cache/flashinfer/cubins\n"


def test_a_cache_inside_a_frameworks_lasting_one_is_no_gain(probe, cost):
    costs = "sglang", f"{INDUCTOR}={cost}"
    _, found = what_if(probe, *costs, **outside_containers(probe), SGLANG_CACHE_DIR=probe.folder / "sglang")
    assert (found["emptied_caches"], found["best"]) == ([], None)
    assert start_count(probe) == 2


def test_hiding_gpus_from_a_server_has_a_price(probe, cost):
    server = f"{KIT / 'bare'} launch 1; echo ready; sleep 60"
    result = probe(
        "run",
        "--what-if",
        "--until",
        "^ready",
        "--",
        "sh",
        "-c",
        server,
        fake=f"gpus=90,90,90;init_per_gpu={400 * cost}",
    )
    found = result.report["run"]["what_if"]
    assert outcomes(found) == {"one visible GPU": "saves"}
    assert found["best"] is None
    assert "At a cost: one visible GPU" in result.err


def test_a_servers_own_settings_are_tried_and_those_with_a_cost_kept_apart(probe, cost):
    command = ["--until", "^ready", "--", sys.executable, "app/serve_vllm.py", 0]
    options = {"env": {"STAND_IN_SECONDS": cost}, "machine": CONTAINER}
    result = probe("run", "--what-if", *command, **options)
    found = result.report["run"]["what_if"]
    assert set(found["best"]["remedies"]) >= {"vLLM cache", "forked workers"}
    assert "eager mode" not in found["best"]["remedies"]
    advised = {line for finding in result.report["findings"] for line in finding["commands"]}
    assert "export VLLM_WORKER_MULTIPROC_METHOD=fork" in advised & set(found["best"]["shell"]["commands"])
    for recipe in ("shell", "dockerfile"):
        assert any(line.startswith("# ") and "path of HOME" in line for line in found["best"][recipe]["commands"])
    (eager,) = (trial for trial in found["trials"] if trial["label"] == "eager mode")
    assert "throughput" in eager["price"]
    assert eager["commands"] == ["# Add to the command: --enforce-eager"]


def test_what_the_command_saves_in_the_temporary_directory_stays(probe):
    result = probe("run", "--what-if", "--", "mktemp", env={"TMPDIR": None})
    saved = pathlib.Path(result.out.strip())
    assert saved.parent == pathlib.Path("/tmp")
    saved.unlink()


def test_a_command_that_fails_by_itself_is_not_tried(probe):
    result, found = what_if(probe, "no_such_module")
    assert result.status == 1
    assert (found["ending"], start_count(probe)) == ("no_baseline", 1)


def test_the_time_limit_stops_a_command_that_never_ends(probe):
    result = probe("run", "--what-if", "--time-limit", "300ms", "--", "sleep", 60)
    assert result.status == 1
    assert result.finding("not-ready")["summary"] == "the command did not end"
    assert result.report["run"]["what_if"]["ending"] == "time_limit"


def test_ctrl_c_reports_what_is_known_and_leaves_nothing(probe, hub):
    before = users_files(probe)
    command = ["run", "--json", "report.json", *words("huggingface_hub=hangs")]
    with probe.spawn(
        *command, env=environment(probe, HUB_PORT=hub), stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        eventually(lambda: start_count(probe) >= 2)
        process.send_signal(signal.SIGINT)
    found = json.loads((probe.folder / "report.json").read_text())["run"]["what_if"]
    assert process.returncode == -signal.SIGINT
    assert (found["ending"], found["best"]) == ("interrupted", None)
    assert users_files(probe) == before
    assert not probe.processes()


@pytest.mark.parametrize(
    "options, complaint",
    [
        (["--what-if", "--until", "5s"], "add a ready condition"),
        (["--what-if", "--cold"], "--cold"),
        (["--what-if", "--time-limit", "0"], "more than 0"),
        (["--time-limit", "5m"], "--what-if"),
        (["--bake", "out"], "--what-if"),
        (["--what-if", "--bake", "app"], "new or empty directory"),
        (["--what-if", "--bake", ""], "--bake"),
    ],
)
def test_options_that_make_no_sense(probe, options, complaint):
    result = probe.plain("run", *options, "--", "true")
    assert result.status == 2
    assert complaint in result.err
