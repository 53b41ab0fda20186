"""The counting memory's golden model, and its weights on a crossbar."""

import numpy as np
import pytest
from data_files import sample_digits

from htmtwin.analog.crossbar.loading import load_device
from htmtwin.design import load_design, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.golden.recognizer.counting import logarithm
from htmtwin.golden.recognizer.pooler import Codes
from htmtwin.model_file import Model, load_model, save_model
from htmtwin.models.crossbar import active_rows, chip_scores, plan_of, program
from htmtwin.sim.circuits.crossbar_mixed import check_size

DESIGN = load_design("digits-continual")
IMAGES, LABELS = sample_digits(30)
UNSEEN, UNSEEN_LABELS = sample_digits(20, part="test")


def taught(*tasks, state=None):
    pipeline = build_pipeline(DESIGN, state)
    for task in tasks:
        pipeline.learn(IMAGES[np.isin(LABELS, task)], LABELS[np.isin(LABELS, task)])
    return pipeline


def accuracy(scores):
    return np.mean(scores.argmax(axis=1) == UNSEEN_LABELS)


def repeated(bits, frames):
    return Codes(np.tile(bits, frames), np.arange(frames + 1) * len(bits)), np.zeros(frames, dtype=np.int64)


def test_known_answers():
    assert [logarithm(total) for total in (0, 128, 192, 255, 1 << 20)] == [448, 448, 485, 511, 1280]
    pipeline = build_pipeline(DESIGN)
    assert pipeline.count(*repeated([5], 6))[0].tolist() == [1, 5, 7, 9, 10, 11]  # about 1 + 4 log2(hits)
    # The counter is worth 160, the total counts as 128, and the penalty is 10.5 octaves.
    assert pipeline.score(Codes(np.array([5, 6]), np.array([0, 1, 2])))[:, 0].tolist() == [160 - 448, -224 - 672]


@pytest.mark.parametrize("bits", [4, 6, 8])
def test_a_counter_holds_the_logarithm_of_its_hits(bits):
    pipeline = build_pipeline(with_keys(DESIGN, {"memory.bits": bits}))
    pipeline.count(*repeated(np.arange(500), 2000))
    hits = 2 ** ((pipeline.state["counters"][:500, 0] - 1) / 2 ** (bits - 4))
    assert hits.mean() == pytest.approx(2000, rel=0.1)


def test_the_order_of_the_classes_changes_no_bit_and_learning_resumes_from_a_file(tmp_path):
    whole = taught(range(10))
    saved = load_model(save_model(tmp_path / "m", DESIGN, taught([0]).state, ()))
    resumed = taught([9, 4], [7], [1, 2, 3], [5, 6, 8], state=saved.arrays)
    assert all(np.array_equal(resumed.state[name], values) for name, values in whole.state.items())
    assert accuracy(whole.scores(UNSEEN)) > 0.88


def test_a_class_that_was_never_taught_never_wins():
    pipeline = taught([3, 8])
    pipeline.learn(np.zeros_like(IMAGES[:1]), [0])
    odd = np.stack([np.zeros((28, 28), int), np.indices((28, 28)).sum(axis=0) % 2 * 255])
    assert set(pipeline.match(np.concatenate([UNSEEN, odd]))["winner"].ravel()) == {3, 8}


def test_a_class_of_one_speck_takes_nothing_from_the_others():
    pipeline, speck = taught(range(9)), np.zeros_like(IMAGES[:1])
    speck[0, 2, 2] = 255
    pipeline.learn(speck, [9])
    assert pipeline.taught()[9] and 9 not in pipeline.scores(UNSEEN).argmax(axis=1)


def test_a_full_class_stays_as_it_is_and_spoils_nothing():
    pipeline = taught(range(10))
    before, codes = accuracy(pipeline.scores(UNSEEN)), pipeline.codes(IMAGES)
    for _ in range(DESIGN.memory.capacity // 30 + 1):
        pipeline.count(codes, LABELS)
    full = {name: values.copy() for name, values in pipeline.state.items()}
    assert np.array_equal(pipeline.count(codes, LABELS)[1].ravel(), np.diff(codes.starts))
    assert all(np.array_equal(pipeline.state[name], values) for name, values in full.items())
    # The same 30 frames, 546 times over, make a class a little too sure that it has seen every stroke.
    assert accuracy(pipeline.scores(UNSEEN)) >= before - 0.04


def test_a_programmed_crossbar_reads_as_golden_does_and_what_it_lacks_is_refused():
    pipeline, plan = taught(range(1, 10)), plan_of(DESIGN, load_device("rram"))
    model, frames = Model(DESIGN, pipeline.state, ()), np.concatenate([UNSEEN, np.zeros_like(UNSEEN)])
    winners = chip_scores(program(plan, model, 0), active_rows(model, frames)).argmax(axis=1)
    assert 0 not in winners
    assert np.mean((winners == pipeline.scores(frames).argmax(axis=1))[UNSEEN_LABELS.nonzero()]) > 0.95
    with pytest.raises(InputError, match="which only the corrective memory can"):
        plan_of(DESIGN, load_device("rram-pulsed"))
    with pytest.raises(InputError, match="control is for the corrective memory"):
        check_size(plan, 1)
