import algorithm1
import numpy as np
import pytest
from block_designs import random_design, random_images, random_workload

from htmtwin.benchmarks.measure import peak_bytes
from htmtwin.data import load_dataset
from htmtwin.data.frames import make_workload
from htmtwin.design import load_design, parse_design
from htmtwin.errors import InputError
from htmtwin.golden.block import BlockPipeline, inhibit, match_percent, overlaps
from htmtwin.golden.run import run_golden


def test_overlaps_worked_by_hand():
    image = np.arange(1, 16).reshape(1, 3, 5)
    weights = np.array([[[1, 0], [1, 1]]])
    assert overlaps(image, weights).tolist() == [[[1 + 6 + 7, 3 + 8 + 9, 5 + 10], [11, 13, 15]]]
    assert overlaps(image, np.array([[[1, 0], [0, 0]], [[1, 1], [0, 0]]]))[0, 0, 0] == 1 + 1 + 2


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("max", [[0, 1, 1], [1, 0, 0], [1, 1, 1]]), ("mean", [[0, 1, 1], [1, 0, 0], [0, 0, 0]])],
)
def test_inhibition_worked_by_hand(rule, expected):
    # The first block's mean is 4, the cut ones' are 2.5, 0 and 9.
    overlap = np.array([[[4, 6, 3], [6, 0, 2], [0, 0, 9]]])
    assert inhibit(overlap, 2, rule)[0].tolist() == expected


def test_learning_and_matching_worked_by_hand():
    keys = {"image": {"height": 1, "width": 4}, "classes": 2, "pooler": {"weights": [[1]]}}
    pipeline = BlockPipeline(parse_design({**keys, "memory": {"delta": 3, "bits": 4}}))
    trained = pipeline.train(np.array([[[9, 1, 1, 9]]] * 3), np.array([1, 1, 1]))
    assert trained["counters"].tolist() == [[3, -3, -3, 3], [6, -6, -6, 6], [7, -8, -8, 7]]
    assert trained["saturations"].ravel().tolist() == [0, 0, 4]

    matched = pipeline.match(np.array([[[5, 0, 0, 5]], [[0, 0, 0, 0]], [[5, 5, 0, 5]]]))
    assert matched["score"].tolist() == [[2, 0], [0, 2], [1, 1]]
    assert matched["winner"].ravel().tolist() == [1, 0, 0]
    assert match_percent(matched["score"][0], 4).tolist() == [50, 100]


@pytest.mark.parametrize("seed", range(60))
def test_equals_the_transcribed_algorithm(seed):
    design, generator = random_design(seed), np.random.default_rng(seed)
    pooler, memory = design.pooler, design.memory
    images, labels = random_images(design, 10, generator), generator.integers(design.classes, size=10)
    pipeline = BlockPipeline(design)
    trained, matched = pipeline.train(images.astype(np.uint16), labels), pipeline.match(images)

    sequences = [[0] * design.code_bits for _ in range(design.classes)]
    weights = pooler.weight_sets.tolist()
    pooled = [algorithm1.spatial_pooler(i, weights, pooler.n, pooler.m, pooler.inhibition) for i in images.tolist()]
    for frame, (overlap, code) in enumerate(pooled):
        clamped = algorithm1.train(sequences[labels[frame]], code, memory.delta, memory.bits)
        got = [trained[stage][frame].tolist() for stage in ("overlap", "sdr", "counters", "saturations")]
        assert got == [overlap, code, sequences[labels[frame]], [clamped]]
    for frame, (_, code) in enumerate(pooled):
        scores = [algorithm1.score(sequence, code, memory.sigma) for sequence in sequences]
        assert matched["score"][frame].tolist() == scores
        assert matched["winner"][frame] == scores.index(min(scores))


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (np.zeros((1, 9, 8), int), [0], "9×9"),
        (np.zeros((1, 9, 9)), [0], "integers"),
        (np.full((1, 9, 9), 16), [0], "0 to 15"),
        (np.zeros((1, 9, 9), int), [-1], "label from 0 to 2"),
        (np.zeros((1, 9, 9), int), [3], "label from 0 to 2"),
    ],
)
def test_refuses_what_the_ports_could_not_carry(images, labels, message):
    with pytest.raises(InputError, match=message):
        BlockPipeline(load_design("tiny")).train(images, np.array(labels))


def test_batches_do_not_change_the_result(monkeypatch):
    design = load_design("tiny")
    workload = random_workload(design, 20, 20)
    whole = run_golden(design, workload)
    monkeypatch.setattr("htmtwin.data.frames.BATCH_PIXELS", 3 * 81)
    batched = run_golden(design, workload)
    assert (batched.scores.tolist(), batched.saturations) == (whole.scores.tolist(), whole.saturations)


def test_working_memory_does_not_grow_with_the_words():
    design = load_design("word")
    few, many = (make_workload(design, load_dataset(), count, count) for count in (200, 2000))
    assert peak_bytes(lambda: run_golden(design, many)) < 1.2 * peak_bytes(lambda: run_golden(design, few))
