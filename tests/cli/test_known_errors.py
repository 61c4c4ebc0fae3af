"""Errors whose cause `init` knows, and the stub that only some programs meet."""

import pytest

from support.harness import KIT

NODES = {"/dev/nvidiactl": "", "/dev/nvidia0": ""}


def init(probe, **options):
    return probe("init", "--runs", 1, **options)


def test_a_wedged_uvm_module(probe):
    machine = {**NODES, "/dev/nvidia-uvm": ""}
    finding = init(probe, fake="fail.cuInit=999", machine=machine).finding("uvm-fault")
    assert finding["commands"] == ["modprobe -r nvidia_uvm && modprobe nvidia_uvm"]
    assert "uvm-fault" not in init(probe, machine=machine).codes


def test_a_missing_uvm_module(probe):
    assert "not loaded" in init(probe, fake="fail.cuInit=999", machine=NODES).finding("uvm-fault")["summary"]


def test_error_999_is_not_blamed_on_uvm_when_nvml_fails_too(probe):
    result = init(probe, fake="fail.cuInit=999;fail.nvmlInit=9", machine={**NODES, "/dev/nvidia-uvm": ""})
    assert result.problems == {"cuda-error"}


@pytest.mark.parametrize("number,code", [(810, "mps-unavailable"), (919, "fabric-not-ready")])
def test_an_error_from_the_table(probe, number, code):
    result = init(probe, fake=f"fail.cuInit={number}")
    assert result.problems == {code}
    assert result.status == 3


@pytest.mark.parametrize("stub,text", [("stubs/libcuda.so", ""), ("copied/libcuda.so", "\0stub.c\0")])
def test_a_stub_that_only_the_short_name_reaches(probe, stub, text):
    stubs = (probe.folder / probe.write(stub, text)).parent
    driver = (probe.folder / probe.write("driver/libcuda.so", "a driver")).parent
    finding = init(probe, env={"LD_LIBRARY_PATH": f"{stubs}:{driver}:{KIT / 'fakes'}"}).finding("stub-driver")
    assert finding["severity"] == "warning"
    assert finding["remedy"] == f"Take {stubs} off LD_LIBRARY_PATH."
    assert "stub-driver" not in init(probe, env={"LD_LIBRARY_PATH": f"{driver}:{stubs}:{KIT / 'fakes'}"}).codes
