import pytest

from warpcheck.execution import devices
from warpcheck.execution.devices.discovery import interpret
from warpcheck.model.errors import WarpcheckError

H100 = {
    "status": 0,
    "version": 13000,
    "names": ["NVIDIA H100 80GB HBM3"] * 2,
    "memories": [85_017_690_112] * 2,
}
NO_DRIVER = {"status": None, "error": "no driver"}


@pytest.fixture
def machine(monkeypatch):
    def describe(answer, has_device_files=False, torch_cuda="13.0"):
        monkeypatch.setattr(devices, "survey", lambda: interpret(answer, has_device_files, torch_cuda))

    return describe


def test_auto_takes_a_gpu_where_there_is_one(machine):
    machine(H100)
    assert (devices.choose_device("auto"), devices.gpu_count()) == (("cuda", "H100"), 2)
    assert devices.choose_device("emulator") == ("emulator", "emulator")


def test_cuda_never_falls_back_to_the_emulator(machine):
    machine(NO_DRIVER)
    assert (devices.choose_device("auto"), devices.gpu_count()) == (("emulator", "emulator"), 0)
    with pytest.raises(WarpcheckError, match="no CUDA GPU was found"):
        devices.choose_device("cuda")
    with pytest.raises(WarpcheckError, match="there is no device 'tpu'"):
        devices.choose_device("tpu")


@pytest.mark.parametrize(
    ("answer", "torch_cuda", "reason"),
    [
        (NO_DRIVER, "13.0", "no driver"),
        ({"status": 803, "error": "driver mismatch"}, "13.0", "driver mismatch"),
        (H100, None, "CPU build"),
        ({**H100, "version": 12040}, "13.0", "torch needs CUDA 13.0"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_an_error(machine, answer, torch_cuda, reason):
    machine(answer, True, torch_cuda)
    with pytest.raises(WarpcheckError, match=f"present but cannot be used: .*{reason}"):
        devices.choose_device("auto")
    assert devices.choose_device("emulator")[0] == "emulator"


@pytest.mark.parametrize(
    ("name", "label"),
    [("NVIDIA A100-SXM4-40GB", "A100"), ("NVIDIA GeForce RTX 4090", "RTX 4090"), ("Tesla T4", "T4")],
)
def test_labels_are_short(name, label):
    assert interpret({**H100, "names": [name]}, True, "12.8").labels == (label,)
