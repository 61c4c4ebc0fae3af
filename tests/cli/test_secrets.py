"""No export or recording has an argument that is not known to be harmless. The rule's cases are in unit/report."""

import json
import os
import random
import socket
import string
import sys

import pytest

from support.harness import ROOT

SECRET = "Zq7sEcretV4l"
FORMATS = ("json", "markdown", "html", "junit", "trace", "csv", "prometheus")
EXPORTS = [word for name in FORMATS for word in (f"--{name}", f"out/{name}")]
# It starts a child with its own arguments. The child's script is on standard input, so they look like one.
PARENT = """import subprocess, sys
subprocess.run([sys.executable, "-", *sys.argv[1:]], input=b"import time; time.sleep(0.2)")
"""
PLACES = [
    "{}",
    "--name {}",
    "--opt={}",
    "-x {}",
    "-p{}",
    "--items {} {}",
    "--model {}",
    "MY_SETTING={}",
    "{}={}",
    "bob:{}",
    "{}/{}.py",
    "/tmp/{}",
    "-c print('{}')",
    '--config {{"a":"{}"}}',
    "https://{}.example.org/{}?{}={}",
    "http://bob:{}@127.0.0.1:1/{}#{}",
    "--port 80 {}",
    "-- {}",
]
ALPHABETS = [string.ascii_lowercase, string.ascii_letters + string.digits, "0123456789abcdef"]


def exported(probe, command, *words, **options):
    """The text of all that a command wrote into `out`."""
    folder = probe.folder / "out"
    folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        path.unlink()
    result = probe.plain(command, *EXPORTS, *words, **options)
    assert result.status in (0, 1), result.err
    assert set(FORMATS) <= set(os.listdir(folder))
    return "\n".join(path.read_text() for path in folder.iterdir())


@pytest.fixture
def port():
    """One that is taken, and refuses connections."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.mark.parametrize("seed", range(6))
def test_random_words_in_random_places_reach_no_export(probe, port, seed):
    chance = random.Random(seed)
    planted = []

    def fill(place):
        words = ["".join(chance.choices(chance.choice(ALPHABETS), k=chance.randint(9, 30))) for _ in range(4)]
        planted.extend(words)
        return place.format(*words)

    def leaks(text):
        # A first letter may pass for an option's.
        return [word for word in planted if word[1:] in text]

    arguments = [word for place in chance.choices(PLACES, k=25) for word in fill(place).split()]
    ready = [["--until", fill("^{}")], ["--until-http", fill(f"http://127.0.0.1:{port}/{{}}?{{}}")]][seed % 2]
    dashes = [] if seed % 3 == 0 else ["--"]
    command = [sys.executable, probe.write("parent.py", PARENT), fill("{}"), *arguments]
    words = [*ready, "--mark", fill("loaded={}"), *dashes, *command]
    env = {"JAX_COMPILATION_CACHE_DIR": fill("s3://{}:{}@{}/{}")}
    assert leaks(exported(probe, "run", "--record", "out/recording", *words, env=env)) == []

    probe.plain("run", "--no-redact", "--json", "true.json", "--record", "true.rec", *words, env=env)
    assert all(word in (probe.folder / "true.json").read_text() for word in planted if word in " ".join(arguments))
    probe("run", "--", "true", save="other.json")
    assert leaks(exported(probe, "show", "true.json")) == []
    assert leaks(exported(probe, "diff", "other.json", "true.json")) == []
    assert leaks(exported(probe, "diff", "true.json", "other.json")) == []
    assert leaks(exported(probe, "fleet", "other.json", "true.json")) == []
    assert leaks(exported(probe, "run", "--replay", "true.rec")) == []


def test_what_is_harmless_stays_also_when_it_is_exported_again(probe):
    weights = probe.folder / probe.write("home/weights.bin", "")
    command = ["true", "--port", "80", f"--weights={weights}", "--model", "org/name", "--out", "absent"]
    expected = ["true", "--port", "80", "--weights=~/weights.bin", "--model", "org/name", "--out", "<secret>"]
    assert probe("run", "--record", "r.rec", "--", *command, save="r.json").report["run"]["command"] == expected
    weights.unlink()
    assert probe("run", "--replay", "r.rec").report["run"]["command"] == expected
    assert probe.plain("show", "r.json", "--json", "-").out == (probe.folder / "r.json").read_text()
    probe("run", "--", "true", save="other.json")
    (change,) = (
        one for one in probe("diff", "other.json", "r.json").report["diff"]["setup"] if one["name"] == "command"
    )
    assert change["after"] == " ".join(expected)


def test_a_file_that_the_command_makes_is_no_existing_path(probe):
    command = ["sh", "-c", 'touch "$0"; sleep 0.2', SECRET]
    assert SECRET not in exported(probe, "run", "--record", "out/recording", "--", *command)


@pytest.mark.parametrize("version", ["1.1", "1.99"])
def test_a_report_of_an_earlier_release_is_masked_as_it_is_exported(probe, version):
    saved = (ROOT / "tests/reports/1.1/run-what-if.json").read_text().replace('"1.1"', f'"{version}"', 1)
    saved = saved.replace("huggingface_hub=fails", SECRET).replace("^ready", f"^ready {SECRET}")
    saved = saved.replace('"name": "serve.py"', f'"name": "{SECRET}"').replace("not in the cache", SECRET)
    probe.write("old.json", saved)
    assert SECRET not in exported(probe, "show", "old.json")
    assert SECRET not in exported(probe, "diff", ROOT / "tests/reports/1.1/run.json", "old.json")
    assert SECRET in exported(probe, "show", "old.json", "--no-redact")
    assert SECRET in probe.plain("show", "old.json").out


def test_the_terminal_names_the_true_ready_condition(probe):
    result = probe("run", "--until", SECRET, "--", "true")
    assert f"'{SECRET}'" in result.err
    assert "'<secret>'" in result.finding("not-ready")["summary"]


def test_a_watched_process_is_masked_too(probe):
    with probe.spawn("run", "--", "sh", "-c", "echo $$; read line", SECRET, stdin=-1, stdout=-1) as outer:
        pid = int(outer.stdout.readline())
        assert SECRET not in exported(probe, "run", "--pid", pid, "--until", "100ms", "--record", "out/recording")


@pytest.mark.parametrize("old_mode", [None, 0o666])
def test_only_its_owner_can_read_a_recording(probe, old_mode):
    path = probe.folder / "r.rec"
    if old_mode:
        path.touch()
        path.chmod(old_mode)
    probe("run", "--record", path, "--", "true", umask=0)
    assert path.stat().st_mode & 0o777 == 0o600
    assert json.loads(path.read_text())["command"] == ["true"]
