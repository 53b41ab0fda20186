import itertools
import threading
import time

import pytest

from htmtwin import threads


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 3)


def test_results_come_in_order_and_only_a_few_jobs_are_drawn_ahead():
    def slower_first(number):
        time.sleep(0.01 * (number % 3 == 0))
        return number

    jobs = itertools.count()
    assert list(itertools.islice(threads.in_threads(slower_first, jobs), 12)) == list(range(12))
    assert next(jobs) <= 17


def test_a_jobs_error_is_raised_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError):
        list(threads.in_threads(lambda number: 1 / (number - 4), itertools.count()))
    assert threading.active_count() == before
