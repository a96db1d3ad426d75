"""An audit whose cells are computed side by side gives what one that computes them in turn gives."""

import contextvars
import dataclasses
import logging
import threading
import time

import pytest

import robustgraph as rg
from robustgraph import devices, progress
from robustgraph.auditing import rehearsal
from robustgraph.auditing.cells import ScoreCell
from robustgraph.auditing.named import Named
from robustgraph.auditing.runner import Cell, Destination, Runner
from robustgraph.data.synthetic import synthetic_dataset

DATASET = synthetic_dataset(num_nodes=40, num_features=16, num_classes=2)


@dataclasses.dataclass(frozen=True)
class Square(Cell[int]):
    number: int

    def compute(self):
        logging.warning(self.number)  # a list would change the cell's fingerprint as it grew
        time.sleep(0.02)
        if self.number < 0:
            raise ValueError("negative")
        return {"square": self.number**2}

    def read(self, stored):
        return stored["square"]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(devices, "threads", lambda: 2)


def rehearsing(work):
    context = contextvars.copy_context()
    context.run(rehearsal.ALLOWED.set, True)
    return context.run(work)


def runner(folder=None, parts=()):
    return rehearsing(lambda: Runner("audit", Destination(folder), DATASET, {}, parts=parts))


def test_steps_that_share_cells_compute_and_store_each_once(tmp_path, caplog):
    first = runner(tmp_path)
    steps = [lambda n=n: [first.run(Square(k % 6)) for k in range(n, n + 6)] for n in range(8)]
    first.rehearse("squares", steps, [1] * 8)
    assert sorted(record.msg for record in caplog.records) == list(range(6))
    assert "MainThread" not in {record.threadName for record in caplog.records}
    first.finish([])
    second = runner(tmp_path)
    assert [second.run(Square(k)) for k in range(6)] == [0, 1, 4, 9, 16, 25]
    assert (second.resumed, len(caplog.records)) == (6, 6)


def test_a_long_step_shows_its_progress():
    reports, heard = [], threading.Event()

    def step():
        yield 0.25
        heard.wait(30)

    def listen(name, done, total):
        reports.append((done, total))
        if done:
            heard.set()

    with progress.listening(listen):
        runner().rehearse("squares", [step], [8])
    assert (2, 8) in reports and reports[-1] == (8, 8)


def test_a_failure_ends_the_rehearsal_and_is_raised_by_the_real_run(caplog):
    one = runner()
    one.rehearse(
        "squares", [lambda: one.run(Square(-1)), lambda: [*map(one.run, map(Square, range(500)))]], [1, 1]
    )
    assert len(caplog.records) < 400
    assert one.run(Square(499)) == 499**2
    with pytest.raises(ValueError, match="negative"):
        one.run(Square(-1))


def test_neither_a_library_call_nor_a_users_code_gets_threads(caplog):
    @dataclasses.dataclass(frozen=True)
    class Own(rg.GCN):
        pass

    for one in Runner("audit", Destination(), DATASET, {}), runner(parts=[Named("own", Own())]):
        one.rehearse("squares", [lambda one=one: one.run(Square(1))], [1])
    assert not caplog.records


def test_a_rehearsed_audit_has_the_same_rows_and_leaves_no_cell_to_its_loop(monkeypatch):
    methods = {"gcn": rg.GCN(epochs=3), "wide": rg.GCN(epochs=3, hidden=4)}
    audit = rg.Audit(DATASET, methods, "dice", budgets=[0, 3, 6], seeds=2)
    plain, threads, compute = audit.run(), [], ScoreCell.compute
    monkeypatch.setattr(
        ScoreCell, "compute", lambda cell: threads.append(threading.current_thread()) or compute(cell)
    )
    assert rehearsing(audit.run).rows == plain.rows
    assert len(threads) == 6 and threading.main_thread() not in threads
