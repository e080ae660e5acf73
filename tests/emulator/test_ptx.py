"""Conformance: how `asm` is written, and PTX on memory and among threads, with its faults."""

import functools
import operator
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

emulated = pytest.mark.emulated
X = torch.arange(128.0)


def run(device, name, x, **launch):
    return device.run(name, x, find_races=True, schedule="reversed", **launch).result


def words(tensor):
    return (tensor.view(torch.int32).long() % 2**32).tolist()


def mask(truths):
    return sum(bool(truth) << lane for lane, truth in enumerate(truths))


def assert_fault(run, kind, *fragments):
    assert run.kind == kind, run
    assert all(any(fragment in line for line in run.source) for fragment in fragments), run


@pytest.mark.every_build
@pytest.mark.parametrize(("n", "chosen"), [(1, 5), (0, -6)])
def test_spellings(device, n, chosen):
    result = run(device, "asm.spellings", torch.tensor([2.0, 3, 20, 30]), out=10, n=n, threads=1)
    assert result.tolist() == [6, -5, 4, 50, chosen, 5, 7, 1, 3, 10]


def test_special_registers(device):
    result = words(run(device, "asm.special", X, out=(2, 40, 11), grid=(1, 2), threads=40, shared=48))
    for block, thread in [(0, 0), (0, 31), (1, 37)]:
        lane, tests = thread % 32, (operator.eq, operator.lt, operator.le, operator.gt, operator.ge)
        masks = [mask(test(other, lane) for other in range(32)) for test in tests]
        assert result[block][thread] == [thread, 40, block, 2, lane, *masks, 48]


def test_registers_that_the_hardware_chooses(device):
    assert run(device, "asm.unsteady", X[:1], out=6).tolist() == [1, 1, 32, 1, 1, 1]


def test_vectors_hints_and_shared_addresses(device):
    assert_close(run(device, "ptx.vectors", X, n=0, threads=32), X.flip(0))


def test_narrow_accesses_and_state_spaces(device):
    x = torch.tensor([0x92345678 - 2**32], dtype=torch.int32).view(torch.float32)
    assert words(run(device, "ptx.narrow", x, out=8)) == [
        0xFFFFFF92,
        0x9234,
        0x3400,
        1,
        1,
        1,
        *[0x92345678] * 2,
    ]


def test_atomics(device):
    result = run(device, "ptx.atomics", X[:64], out=14)
    assert result[[0, 2, 3]].tolist() == [2016, 2016, -64]
    assert result[1:2].view(torch.float16).tolist() == [64, 128]
    squares = functools.reduce(operator.xor, (t * t for t in range(64)))
    assert words(result[4:]) == [2**32 - 58, 2**32 - 1, 4, 6, 255, squares, 7, 7 * 63, 3, 3 * 63]


@pytest.mark.parametrize("plain_load", [0, 1])
def test_a_thread_waits_for_another(device, plain_load):
    assert device.run("ptx.message", X + 5, out=3, n=plain_load, threads=64).result[2] == 5


def test_warp_operations(device):
    x = [lane * 7 % 11 - 3 for lane in range(32)]
    result = words(run(device, "ptx.warp", torch.tensor(x).float(), out=(32, 18)))
    for lane, own in enumerate(result):
        shuffled = [
            x[lane ^ 5],
            x[lane // 8 * 8 + 3],
            x[lane + 2 * (lane % 16 < 14)],
            x[lane - 3] if lane >= 3 else -1,
        ]
        votes = [mask(value <= 1 for value in x), 1, 0, 0, mask(value == x[lane] for value in x), -1]
        reduced = [sum(x), min(x), max(value % 2**32 for value in x[lane & 16 :][:16])]
        wanted = [*shuffled, *votes, *reduced, -1, 1, sum(value > 1 for value in x), 0, 1]
        assert own == [value % 2**32 for value in wanted], lane


@pytest.mark.parametrize("schedule", ["forward", "reversed", "shuffled"])
def test_named_barriers(device, schedule):
    result = device.run("ptx.producer", X, out=160, n=0, find_races=True, schedule=schedule).result
    assert_close(result, torch.cat([X[:96].view(3, 32).flip(1).flatten(), X[:64].flip(0) + 10]))


def test_asynchronous_copies_fill_with_zeros(device):
    x, thread, element = X[1:33].view(8, 4), torch.arange(8)[:, None], torch.arange(4)
    wanted = [
        x * (element < thread % 5),
        torch.where(element < 2, x * (thread < 4), -1),
        torch.where((element < 1) & (thread >= 4), x, -1),
        x * (element < 3),
    ]
    assert_close(run(device, "ptx.zero_fill", x, out=(4, 8, 4), threads=8), torch.stack(wanted))


@pytest.mark.parametrize(("left", "cell"), [(1, 0), (0, 1)])
def test_a_wait_lands_the_older_groups(device, left, cell):
    assert run(device, "ptx.groups", torch.tensor([cell, 5.0, 6, 7]), n=left, threads=1)[0] == 5 + cell


def test_copies_are_handed_to_other_threads(device):
    assert_close(run(device, "ptx.handover", X, n=0, threads=64), X.view(2, 64).flip(1).flatten())
    assert (run(device, "ptx.same_copy", X, n=0) == 3).all()


@pytest.mark.parametrize("schedule", ["forward", "reversed"])
@pytest.mark.parametrize("find_races", [False, True])
def test_mbarriers_and_bulk_copies(device, schedule, find_races):
    conditions = {"n": 0, "schedule": schedule, "find_races": find_races}
    result = device.run("ptx.bulk", X, out=288, threads=96, **conditions).result
    assert_close(result, torch.cat([X.view(4, 32).flip(1).repeat(1, 2).flatten(), X[96:]]))
    assert_close(device.run("ptx.arrivals", X[:64], **conditions).result, X[:64].flip(0))


@emulated
def test_misused_mbarriers(device):
    def bulk(n):
        return device.run("ptx.bulk", X, out=288, n=n, threads=96, find_races=True)

    assert_fault(bulk(1), "race", "= buffer[31")
    assert_fault(bulk(2), "hang")
    assert_fault(device.run("ptx.arrivals", X[:64], n=1), "uninitialized", "mbarrier.arrive")


@emulated
@pytest.mark.parametrize(("left", "cell"), [(2, 0), (1, 1), (0, 2)])
def test_a_copy_lands_no_sooner_than_it_must(device, left, cell):
    x = torch.tensor([cell, 5.0, 6, 7])
    assert device.run("ptx.groups", x, n=left, threads=1).result[0] == -1
    probed = device.run("ptx.groups", x, n=left, threads=1, find_races=True)
    assert_fault(probed, "uninitialized", "y[0] = cells")
    assert "before the wait for its asynchronous copy" in probed.seen.fault.message


@emulated
@pytest.mark.parametrize("schedule", ["forward", "reversed"])
@pytest.mark.parametrize("misplaced", [1, 2])
def test_a_copy_races_from_its_start_to_its_wait(device, misplaced, schedule):
    probed = device.run("ptx.handover", X, n=misplaced, threads=64, find_races=True, schedule=schedule)
    assert_fault(probed, "race", "cp.async.ca", "= cells[63")


@emulated
@pytest.mark.every_build
def test_faults_have_the_users_line(device):
    def vectors(x, n):
        return device.run("ptx.vectors", x, n=n, threads=32, find_races=True)

    assert_fault(vectors(X, 4), "out-of-bounds", "ld.global.nc")
    assert_fault(vectors(X, 1), "crash", "ld.global.nc")
    assert_fault(vectors(X - 1, 0), "race", "st.shared.v4", "ld.shared::cta")
    assert_fault(device.run("ptx.vectors", X, out=126, n=0, threads=32), "out-of-bounds", "st.global.cs")
    assert_fault(device.run("ptx.atomics", X[:64], out=13), "out-of-bounds", "[%0+52]")
    for source, destination, kind in [(128, 0, "out-of-bounds"), (0, 1, "out-of-bounds"), (2, 0, "crash")]:
        assert_fault(device.run("ptx.same_copy", X + source, n=destination), kind, "(&cell + n")


@emulated
def test_named_barriers_order_only_those_that_meet(device):
    assert_fault(
        device.run("ptx.producer", X, out=160, n=1, find_races=True), "race", "buffer[lane]", "buffer[31"
    )
    stuck = device.run("ptx.producer", X, out=160, n=2)
    assert_fault(stuck, "hang", "bar")
    assert "only 32 arrive" in stuck.seen.fault.message


@emulated
def test_what_is_lacking_is_named_only_if_it_is_reached(device):
    assert device.run("asm.lacking", X[:1], n=0).result[0] == 1
    for n, name in [(1, "vadd.u32.u32.u32"), (2, "prmt.b32.f4e"), (3, "%pm0")]:
        reason = device.run("asm.lacking", X[:1], n=n).seen.unsupported
        file, _, line = reason.removeprefix(f"inline PTX (`{name}`) at ").rpartition(":")
        assert name in Path(file).read_text().splitlines()[int(line) - 1]


@emulated
def test_a_trap_and_an_endless_loop(device):
    assert_fault(device.run("asm.lacking", X[:1], n=4), "crash", "trap;")
    assert_fault(device.run("asm.lacking", X[:1], n=5), "hang", "FOR_EVER")
