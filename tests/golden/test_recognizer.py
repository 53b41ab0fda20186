"""The learning recognizer's golden model and design."""

import hashlib

import numpy as np
import pytest
from recognizer_designs import random_recognizer, speckled_workload
from recognizer_reference import Reference

from htmtwin.design import load_design, parse_design, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.normaliser import core_frames
from htmtwin.golden.pipeline import build_pipeline
from htmtwin.golden.recognizer.learning import core_pipeline, learn_epochs
from htmtwin.golden.recognizer.pipeline import RecognizerPipeline
from htmtwin.golden.recognizer.views import distort, epoch_views


def same_state(one, other):
    return all(np.array_equal(one.state[name], other.state[name]) for name in one.state)


def test_a_dot_worked_out_on_paper():
    pooler = {"patch": 3, "branches": [3], "novelty": [1], "adapt_every": 1, "window": 3, "stride": 3, "border": 0}
    keys = {"image": {"height": 3, "width": 3, "bits": 1}, "classes": 3, "memory": {"bits": 2, "margin": 7}}
    pipeline = build_pipeline(parse_design({**keys, "pooler": {"kind": "coincidence", **pooler}}))
    dot = np.array([[[0, 0, 0], [0, 1, 0], [0, 0, 0]]])

    # The dot's four neighbours have patches two pixels apart, so three seed the codebook and the last joins entry 0.
    first = pipeline.train(dot, np.array([1]))
    assert first["codebook"].tolist() == [[0, 1, 0, 2, 0, 3, 0, 1, 0]]
    assert pipeline.state["codebook"][0].tolist() == [-2, 0, -2, -2, -2, -2, -2, 0, -2]
    assert (first["sdr"].tolist(), first["rival"].tolist()) == ([[1, 1, 1]], [[0, 0]])
    assert pipeline.match(dot)["score"].tolist() == [[-3, 3, 0]]

    # Class 1 leads class 2 by 3, then class 0 by 6, and is already at the top; a lead of 6 is all it can reach.
    later = pipeline.train(dot.repeat(2, axis=0), np.array([1, 1]))
    assert (later["rival"].tolist(), later["saturations"].tolist()) == ([[2, 3], [0, 6]], [[3], [3]])
    assert pipeline.state["counters"].tolist() == [[-2, 1, -1]] * 3


@pytest.mark.parametrize("seed", range(40))
def test_every_stage_equals_the_plain_transcription(seed):
    design = random_recognizer(seed)
    workload, pipeline, reference = speckled_workload(design, 10, 3, seed), build_pipeline(design), Reference(design)
    images, labels, unseen = workload.train.images(), workload.train.labels, workload.test.images()
    trained = [reference.train(*frame) for frame in zip(images.tolist(), labels.tolist(), strict=True)]
    matched = [reference.match(image) for image in unseen.tolist()]
    for found, expected in ((pipeline.train(images, labels), trained), (pipeline.match(unseen), matched)):
        assert {stage: rows.tolist() for stage, rows in found.items()} == {
            stage: [frame[stage] for frame in expected] for stage in expected[0]
        }
    assert pipeline.state["codebook"].tolist() == [entry for level in reference.codebook for entry in level]
    assert pipeline.state["counters"].tolist() == reference.counters


def test_the_last_of_the_most_branches_can_be_reached():
    pooler = {"kind": "coincidence", "patch": 7, "branches": [256], "novelty": [0], "adapt_every": 1}
    design = parse_design({"image": {"height": 28, "width": 28, "bits": 1}, "pooler": pooler})
    image = np.random.default_rng(0).integers(2, size=(1, 28, 28))
    found, expected = build_pipeline(design).train(image, np.array([0])), Reference(design).train(image[0].tolist(), 0)
    assert found["coincidence"][0].tolist() == expected["coincidence"] and max(expected["coincidence"]) == 256


@pytest.mark.parametrize("pause", [1, 4, 7])
def test_pausing_saving_and_resuming_changes_no_bit(pause):
    design = load_design("digits-tiny")
    frames = speckled_workload(design, 12, 0).train
    images, whole, first = frames.images(), build_pipeline(design), build_pipeline(design)
    whole.train(images, frames.labels)
    first.learn(images[:pause], frames.labels[:pause])
    first.match(images)
    resumed = build_pipeline(design, first.state)
    assert not same_state(resumed, whole)
    resumed.learn(images[pause:], frames.labels[pause:])
    assert same_state(resumed, whole)


def test_the_codebook_freezes_after_its_count():
    design = load_design("digits-tiny")
    pipeline, moved = build_pipeline(design), []
    for image in np.random.default_rng(0).integers(9, size=(6, 1, 10, 10)):
        before = pipeline.state["codebook"].copy()
        pipeline.train(image, np.array([0]))
        moved.append(not np.array_equal(before, pipeline.state["codebook"]))
    assert moved == [True] * design.pooler.freeze_after + [False] * 2


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (np.zeros((1, 9, 10), dtype=int), [0], "frames must be 10×10"),
        (np.full((1, 10, 10), 16), [0], "pixels must be 0 to 15"),
        (np.eye(10, dtype=int)[None] * 15, [3], "label from 0 to 2"),
        (np.eye(10, dtype=int)[None] * 15, [-1], "label from 0 to 2"),
        (np.eye(10, dtype=int)[None] * 15, [0, 0], "label from 0 to 2"),
    ],
)
def test_bad_frames_are_refused_and_teach_nothing(images, labels, message):
    pipeline = build_pipeline(load_design("digits-tiny"))
    with pytest.raises(InputError, match=message):
        pipeline.train(images, np.array(labels))
    assert not any(values.any() for values in pipeline.state.values())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"pooler.branches": [8]}, "one distance per entry of branches"),
        ({"pooler.novelty": [25, 2]}, "below a patch's 25 pixels"),
        ({"pooler.branches": [256, 256]}, "65,536 coincidences, past the limit"),
        ({"pooler.window": 2}, "1 to 4 strides of 3"),
        ({"pooler.border": 12}, "no pooler.window of 6 fits in 28×28"),
        ({"image.height": 4}, "patch of 5 does not fit"),
        ({"pooler.patch": 4}, "pooler.patch should be 3, 5 or 7"),
        ({"classes": 1}, "classes should be greater than or equal to 2"),
        ({"classes": 1000}, "counters, past the limit"),
        ({"memory.kind": "hebbian"}, "should be 'corrective'"),
        ({"matcher.kind": "xor"}, "should be 'sum' or 'overlap'"),
    ],
)
def test_a_bad_design_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        with_keys(load_design("digits"), keys)


@pytest.mark.parametrize("top", [255, 65535])
def test_distortion_moves_a_shape_a_little_and_keeps_its_ink(top):
    square = np.zeros((200, 28, 20), dtype=np.min_scalar_type(top))
    square[:, 10:18, 6:14] = top
    assert np.array_equal(distort(square, 1e-9, np.random.default_rng(0)), square)
    views = distort(square, 1, np.random.default_rng(0))
    assert (views.dtype, views.max(), len(np.unique(views, axis=0))) == (square.dtype, top, 200)
    assert views.mean() == pytest.approx(square.mean(), rel=0.05)
    centres = views.sum(axis=2) @ np.arange(28) / views.sum(axis=(1, 2))
    assert centres.mean() == pytest.approx(13.5, abs=0.15)
    assert 0.5 < centres.std() < 1


@pytest.mark.parametrize(
    ("shape", "top", "around_ink", "digest"),
    [
        ((28, 28), 255, False, "e186dc083db6"),
        ((9, 70), 65535, False, "07b7c999c8ad"),
        ((64, 40), 255, True, "26e2d7459aa5"),
        ((256, 256), 65535, True, "9c89479e0578"),
    ],
)
def test_the_strongest_distortion_gives_the_released_pixels(shape, top, around_ink, digest):
    generator, frames = np.random.default_rng(0), np.zeros((6, *shape), np.min_scalar_type(top))
    for at, frame in enumerate(frames[1:]):
        ink = frame[at : at**3 + 3, -4 * at**2 :]
        ink[:] = generator.integers(top + 1, size=ink.shape)
    views = distort(frames, 4, generator, around_ink=around_ink)
    assert hashlib.sha256(views.tobytes()).hexdigest().startswith(digest)


class Drifting(RecognizerPipeline):
    """Its codes depend on what it has learned, even after the codebook has frozen."""

    def pool(self, names):
        return super().pool(np.roll(names, np.abs(self.state["counters"]).sum(), axis=2))


@pytest.mark.parametrize("cores", [1, 3])
@pytest.mark.parametrize("preset", ["digits-tiny", "digits-raw-tiny", "digits-continual-tiny", "drifting"])
def test_learning_on_every_core_is_learning_frame_after_frame(preset, cores, monkeypatch):
    monkeypatch.setattr("htmtwin.threads._cores", lambda: cores)
    monkeypatch.setattr("htmtwin.golden.recognizer.views.BATCH_FRAMES", 3)
    design = with_keys(load_design(preset.replace("drifting", "digits-tiny")), {"training.distortion": 1})
    frames = speckled_workload(design, 40, 0).train
    found, expected = (Drifting(design) if preset == "drifting" else core_pipeline(design) for _ in range(2))
    learn_epochs(design, found, frames.images(), frames.labels, 5, range(3), show=False)
    for epoch in range(3):
        for views, labels in epoch_views(design, frames.images(), frames.labels, 5, epoch):
            expected.train(core_frames(design, views), labels)
    assert same_state(found, expected) and found.state["counters"].any()


def test_an_epoch_holds_each_image_once_with_its_label_in_a_new_order():
    design = with_keys(load_design("digits-tiny"), {"training.distortion": 0})
    labels = np.arange(2500)
    frames = np.broadcast_to(labels[:, None, None] % 16, (2500, 10, 10))
    orders = []
    for seed, epoch in ((0, 0), (0, 0), (0, 1), (1, 0)):
        images, order = map(np.concatenate, zip(*epoch_views(design, frames, labels, seed, epoch), strict=True))
        assert np.array_equal(images, frames[order])
        assert np.array_equal(np.sort(order), labels)
        orders.append(tuple(order))
    assert orders[0] == orders[1]
    assert len(set(orders)) == 3
