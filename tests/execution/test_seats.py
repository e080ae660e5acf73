"""Large cases share the machine's memory."""

from types import SimpleNamespace

import pytest

import warpcheck as wc
from warpcheck.execution import seats
from warpcheck.execution.seats import SEATS, seats_for, share_of_memory, take_seats
from warpcheck.inputs.affording import large_budget
from warpcheck.model.budget import LARGE
from warpcheck.model.listed import with_listed
from warpcheck.model.space import Rules


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("WARPCHECK_CACHE", str(tmp_path))


def give_up():
    raise TimeoutError


def test_cases_run_side_by_side_until_the_seats_are_taken():
    with take_seats(SEATS // 2, give_up), take_seats(SEATS // 2, give_up), pytest.raises(TimeoutError):
        take_seats(1, give_up)


def test_one_that_gives_up_keeps_no_seat_and_no_place_in_the_queue():
    with take_seats(1):
        with pytest.raises(TimeoutError):
            take_seats(SEATS, give_up)
        with take_seats(SEATS - 1, give_up), pytest.raises(TimeoutError):
            take_seats(1, give_up)


def test_it_goes_on_once_enough_are_free():
    other, waits = take_seats(SEATS), []
    with take_seats(2, lambda: waits.append(other.close())):
        assert len(waits) == 1


@pytest.mark.parametrize(("gpu", "host", "count"), [(80, 128, 2), (16, 128, 7), (80, 9, 8), (4, 8, SEATS)])
def test_the_smaller_memory_decides(monkeypatch, gpu, host, count):
    monkeypatch.setattr(seats, "gpu_memories", lambda: (gpu * 2**30,))
    monkeypatch.setattr(seats.psutil, "virtual_memory", lambda: SimpleNamespace(total=host * 2**30))
    assert seats_for(2**28) == count
    assert share_of_memory(2**33) > 1


def product(weights):
    return wc.Space(dims={"m": 2**20}, inputs={"x": wc.tensor("m 1024"), "w": wc.tensor(f"{weights} 1024")})


def test_a_gpu_takes_on_constant_axes_and_listed_cases_of_any_size():
    listed = with_listed(product(8), [({"m": 4}, {}), ({"m": 2**21}, {})])
    assert large_budget(Rules(product(2**20)), "cuda").inputs > 2**30 + 2**20
    assert large_budget(Rules(listed), "cuda").inputs == 2**31 + 8 * 1024
    assert large_budget(Rules(listed), "cuda").reference.elements == 2**40
    assert large_budget(Rules(product(8)), "cuda") == LARGE["cuda"]
    square = wc.Space(dims={"m": 2**15, "n": 2**15}, inputs={"x": wc.tensor("m n")}, where=["m == n"])
    assert large_budget(Rules(square), "cuda") == LARGE["cuda"]
    assert large_budget(Rules(listed), "emulator") == LARGE["emulator"]
