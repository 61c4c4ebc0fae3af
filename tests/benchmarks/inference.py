"""One `run --what-if` on an inference server, and its lines in a plain shell, timed without gpuprobe.

SERVE holds the command, such as `vllm serve MODEL --host 127.0.0.1 --port 8000`, and
SERVE_PORT its port if that is not 8000. Every start has an empty home and writes no bytecode, so the model must be
given by its path. Run `inference.vllm_cold` first, which also brings the libraries and the weights into the page cache.
"""

import concurrent.futures
import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from statistics import mean, median
from typing import NamedTuple

from benchmarks.gpu import ratio

from support import starts
from support.harness import PROGRAM, ROOT, Result, eventually

TIMERS = {"torch.compile": "torch.compile took", "CUDA graph capture": "Graph capturing finished"}


class TimedStart(NamedTuple):
    seconds: float
    completion: str
    tokens_a_second: float


class Server:
    def __init__(self, probe, command, port):
        self.probe = probe
        self.command = command
        self.url = f"http://127.0.0.1:{port}"
        self.until = ["--until-http", f"{self.url}/health"]

    def ask(self, path, request=None):
        data = json.dumps(request).encode() if request else None
        asking = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asking, timeout=600) as answer:
            return answer.read()

    def is_up(self):
        with contextlib.suppress(OSError):
            self.ask("/health")
            return True
        return False

    def complete(self, prompt, tokens):
        model = json.loads(self.ask("/v1/models"))["data"][0]["id"]
        request = {"model": model, "prompt": prompt, "max_tokens": tokens, "temperature": 0, "ignore_eos": True}
        return json.loads(self.ask("/v1/completions", request))

    def tokens_a_second(self):
        begun = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda number: self.complete(f"Count from {number}:", 512), range(16)))
        return sum(answer["usage"]["completion_tokens"] for answer in answers) / (time.monotonic() - begun)

    def new_container(self):
        """Empties HOME and TMPDIR, and returns the other variables of one. Nothing is cached but what the lines keep.
        The paths stay the same, as they do in a container, since vLLM's cache key includes that of HOME."""
        for folder in (self.probe.home, self.probe.scratch):
            shutil.rmtree(folder)
            folder.mkdir()
        return {"XDG_CACHE_HOME": None, "PYTHONDONTWRITEBYTECODE": 1, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}

    def shell(self, lines, **options):
        env = self.probe.environment(env=self.new_container())
        return subprocess.Popen(["sh", "-ec", "\n".join(lines)], env=env, cwd=self.probe.folder, **options)

    def measure(self, settings):
        """Starts it in a plain shell."""
        assert not self.is_up(), f"{self.url} answers already"
        begun = time.monotonic()
        lines = [*settings, f"exec {shlex.join(self.command)}"]
        with self.shell(lines, stdout=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                eventually(lambda: process.poll() is not None or self.is_up(), 1800)
                seconds = time.monotonic() - begun
                text = self.complete("The capital of France is", 32)["choices"][0]["text"]
                return TimedStart(seconds, text, median(self.tokens_a_second() for _ in range(3)))
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)

    def explain(self, settings, name):
        """Starts it under plain `run`. Returns that result, and the seconds that the server's own timers logged."""
        log = self.probe.folder / f"{name}.log"
        log.touch()
        logging = self.probe.write("logging.conf", json.dumps(logging_with_arguments(log)))
        outputs = ["--json", f"{name}.json", "--record", f"{name}-recording.json"]
        line = shlex.join(["gpuprobe", "run", *outputs, *self.until, "--", *self.command])
        lines = [*settings, f"export VLLM_LOGGING_CONFIG_PATH={logging}", line]
        with self.shell(lines, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            text = process.communicate()[1]
        report = json.loads((self.probe.folder / f"{name}.json").read_text())
        result = Result(process.returncode, "", text, report, 0)
        assert result.start["ready_ms"], text
        return result, logged_seconds(log.read_text())


def logging_with_arguments(path):
    """vLLM's messages round its timers, that of graph capture to whole seconds. Their arguments do not."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"exact": {"format": "%(msg)s | %(args)s"}},
        "handlers": {"file": {"class": "logging.FileHandler", "filename": str(path), "formatter": "exact"}},
        "loggers": {"vllm": {"handlers": ["file"], "level": "INFO", "propagate": False}},
    }


def logged_seconds(log):
    found = {stage: re.findall(rf"^{words}.* \| \(([\d.]+)", log, re.MULTILINE) for stage, words in TIMERS.items()}
    return {stage: sum(map(float, numbers)) for stage, numbers in found.items() if numbers}


def check_explanation(server, settings, name):
    result, logged = server.explain(settings, name)
    print(f"{name}: {result.report['summary']}", starts.cache_outcomes(result))
    for stage, seconds in logged.items():
        ratio(f"{name}: {stage} against the log (goal: 0.85 to 1.15)", starts.stage_seconds(result, stage), seconds)
    in_functions = starts.time_in(result, kind="function")
    ratio(f"{name}: ms in unspecified functions against all (goal: under 0.1)", in_functions, starts.time_in(result))
    print(f"{name}: plain run asks for", sorted(starts.exported_by(result)))
    print(f"{name}: its findings are", sorted({finding["code"] for finding in result.report["findings"]}))


def exported(lines):
    return set(re.findall(r"^export (\w+)=", "\n".join(lines), re.MULTILINE))


def timed_start(server, settings, name):
    start = server.measure(settings)
    print(f"{name}, without gpuprobe: {start.seconds:.1f} s and {start.tokens_a_second:.0f} tokens a second")
    return start


def check_lines(server, lines, promised):
    """A host's speed can halve within minutes, so the cold start lies between those with the lines.
    Returns the lines without the one that fills the caches."""
    lines = [f"CACHE={server.probe.folder}/kept", *lines[1:]]
    assert server.shell(lines, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait() == 0
    settings = lines[:-1]
    print("set by the lines:", sorted(exported(settings)))
    first = timed_start(server, settings, "with the lines")
    cold = timed_start(server, [], "cold")
    second = timed_start(server, settings, "with the lines")
    seconds = mean([first.seconds, second.seconds])
    throughput = mean([first.tokens_a_second, second.tokens_a_second])
    ratio("the cold start's seconds against those with the lines (goal: 3.5 or more)", cold.seconds, seconds)
    ratio("those against the promise (goal: 0.85 to 1.15)", seconds, promised["after_ms"] / 1000)
    ratio("the host's drift: the cold start against the baseline", cold.seconds, promised["before_ms"] / 1000)
    ratio("the speed-up against the promised one", cold.seconds / seconds, promised["before_ms"] / promised["after_ms"])
    ratio("tokens a second with the lines against without (goal: 1)", throughput, cold.tokens_a_second)
    completions = {first.completion, cold.completion, second.completion}
    print("the same completion:", len(completions) == 1, sorted(completions))
    return settings


def what_if(server):
    cold = timed_start(server, [], "cold")
    words = ["--what-if", *server.until, "--", *server.command]
    result = server.probe("run", *words, env=server.new_container(), timeout=3600)
    print(result.err[result.err.index("gpuprobe: start 1") :])
    ratio("--what-if's seconds against a cold start (goal: 5 or less)", result.seconds, cold.seconds)
    lines = [line.strip() for line in starts.printed_shell_lines(result.err).splitlines()]
    settings = check_lines(server, lines, result.report["run"]["what_if"]["best"]["time"])
    check_explanation(server, settings, "warm")


def real_server(probe):
    return Server(probe, shlex.split(os.environ["SERVE"]), os.environ.get("SERVE_PORT", 8000))


def vllm_cold(probe):
    check_explanation(real_server(probe), [], "cold")


def vllm(probe):
    what_if(real_server(probe))


def stand_in(probe):
    """Tries the benchmark itself, without a GPU."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    server = Server(probe, [sys.executable, str(ROOT / "tests/programs/tunable/serve_vllm.py"), str(port)], port)
    check_explanation(server, [], "cold")
    what_if(server)
