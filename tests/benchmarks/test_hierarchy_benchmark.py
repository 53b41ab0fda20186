import threading

import numpy as np
import pytest
from data_files import sample_digits, write_idx_set

from htmtwin.benchmarks import hierarchy, training
from htmtwin.data import load_dataset


def test_a_job_past_its_limits_is_reported_as_unfinished():
    release = threading.Event()
    assert hierarchy._cost(release.wait, limits=(0, -1)).accuracy is None
    release.set()
    assert hierarchy._cost(lambda: 97.0, limits=(60, 60)).accuracy == 97


def test_a_job_that_fails_is_not_taken_for_a_slow_one():
    with pytest.raises(ZeroDivisionError):
        hierarchy._cost(lambda: 1 / 0, limits=(60, 60))


def test_a_hierarchy_that_has_seen_few_digits_misses_its_accuracy(tmp_path):
    write_idx_set(tmp_path, sample_digits(6), sample_digits(10, part="test"))
    figures = {figure.name: figure for figure in hierarchy.against_svc(str(tmp_path), "hierarchy-paper", None)}
    accuracy, memory = figures["hierarchy: accuracy"], figures["hierarchy: peak memory"]
    assert 30 < accuracy.value < 99 and not accuracy.met
    assert 0.02 < memory.value < 4 and memory.met
    theirs, ratio, ours = (figure for name, figure in sorted(figures.items()) if name.endswith("CPU time"))
    assert ratio.value == ours.value / theirs.value and ratio.met == (ratio.value <= 0.5)


def test_a_tenth_of_the_training_labels_are_made_wrong():
    dataset = load_dataset("sample")
    noisy = training.with_wrong_labels(dataset)
    assert np.mean(noisy.train.labels != dataset.train.labels) == pytest.approx(0.1, abs=0.001)
    assert noisy.test is dataset.test
