"""A gate's settings in a file, and waivers by code and path."""

import pytest

from support.samples import NATIVE, OLD, write_tree

SETTINGS = """\
# The GPUs that we deploy to.
arch = ["A100", "RTX 4090"]
driver = 535.104
budget = "jit=2s"
exclude = "tests"
ignore = [
  # Nothing loads it.
  "ptx-jit:legacy/*.so",  # until the next release
]
fail_on = "warning"
"""


@pytest.fixture
def app(probe):
    write_tree(probe.folder / "app", {"main.so": NATIVE, "legacy/old.so": OLD, "tests/old.so": OLD})
    return "app"


def waivers(result):
    return {one["subject"]: one["waived"] for one in result.report["findings"] if one["code"] == "ptx-jit"}


@pytest.mark.parametrize(
    "saved",
    [SETTINGS.encode(), SETTINGS.replace("\n", "\r\n").encode("utf-8-sig"), SETTINGS.encode("utf-16")],
    ids=["plain", "by Notepad", "by PowerShell"],
)
def test_a_file_gives_what_the_options_give(probe, app, saved):
    options = ["--arch", "A100,RTX 4090", "--driver", "535.104", "--budget", "jit=2s", "--exclude", "tests"]
    typed = probe("scan", app, *options, "--ignore", "ptx-jit:legacy/*.so", "--fail-on", "warning")
    read = probe("scan", app, "--config", probe.write("gate.toml", saved))
    assert waivers(read) == {"app/legacy/old.so": "ignore"}
    for key in ("gate", "scan", "findings"):
        assert read.report[key] == typed.report[key]


def test_the_command_line_overrides_the_file(probe, app):
    result = probe("scan", app, "--config", probe.write("gate.toml", SETTINGS), "--arch", "H100")
    assert [gpu["name"] for gpu in result.report["scan"]["gpus"]] == ["H100"]
    assert result.report["scan"]["driver_branch"] == 535


def test_a_key_may_stand_twice(probe, app):
    settings = probe.write("gate.toml", 'exclude = "tests"\narch = "A100"\nexclude = "legacy"\n')
    assert set(probe("scan", app, "--config", settings).verdicts) == {"app/main.so"}


def test_a_hash_between_quotes_starts_no_comment(probe):
    write_tree(probe.folder / "app", {"main.so": NATIVE, "old #1/old.so": OLD, "old#2/old.so": OLD})
    settings = probe.write("gate.toml", 'arch = "A100"# ours\nexclude = ["old #1", \'old#2\']  # it\'s unused\n')
    assert set(probe("scan", "app", "--config", settings).verdicts) == {"app/main.so"}


def test_a_waiver_holds_only_for_its_code_and_files(probe, app):
    def scan(*waived):
        return probe("scan", app, "--arch", "A100", "--ignore", ",".join(waived))

    one = scan("ptx-jit:legacy")
    assert (one.status, waivers(one)) == (1, {"app/legacy/old.so": "ignore", "app/tests/old.so": None})
    assert scan("ptx-jit:legacy", "ptx-jit:/tests/old.so").status == 0
    assert scan("no-kernel-image:*.so").status == 1
    assert scan("ptx-jit:app").status == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('arhc = "A100"', "did you mean arch"),
        ('json = "main.so"', "no setting 'json'"),
        ('[scan]\narch = "A100"', "section [scan]"),
        ('fail-on = "always"', "always"),
        ('driver = ""', "--driver is empty"),
        ('ignore = "ptx-jit:"', "no glob"),
    ],
)
def test_a_bad_setting_is_named(probe, app, text, cause):
    result = probe.plain("scan", app, "--config", probe.write("gate.toml", text))
    assert result.status == 2
    assert cause in result.err


def test_a_missing_file_does_not_pass_the_gate(probe, app):
    result = probe.plain("scan", app, "--config", "absent.toml")
    assert result.status == 2
    assert "absent.toml" in result.err
