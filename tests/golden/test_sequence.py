"""The golden sequence memory, against plain loops and against the published behaviours."""

import numpy as np
import pytest
from sequence_designs import DESIGNS, random_state, sentences

from htmtwin.benchmarks.sequence_loops import PlainLoops
from htmtwin.data.steps import pack_steps, unpack_steps
from htmtwin.design import load_design, parse_design, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.pipeline import build_pipeline

# The rule as published: bursting cells give context, and new synapses start unconnected.
TEXTBOOK = parse_design(
    {
        "encoder": {"kind": "symbol", "buckets": 26, "width": 8},
        "memory": {"cells": 16, "synapses": 8, "activation": 7, "matching": 6, "initial": 2, "punishment": 1},
    }
)


def learned(design, lines):
    pipeline = build_pipeline(design)
    pipeline.train(sentences(lines))
    return pipeline


def expected_after(pipeline, start):
    predicted = pipeline.match(sentences([start + "A"]))["predicted"][-2]
    return "".join(chr(ord("A") + symbol) for symbol in np.flatnonzero(predicted))


@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("name", [*DESIGNS, "anomaly"])
def test_it_agrees_with_plain_loops(name, loaded):
    design, generator = DESIGNS.get(name) or load_design(name), np.random.default_rng(1)
    pipeline = build_pipeline(design, random_state(design, generator) if loaded else None)
    loops = PlainLoops(design, pipeline.state)
    phrases = generator.integers(-1 << 18, 5 << 18, (5, 4))
    for _ in range(8 if name == "anomaly" else 150):
        values = phrases[generator.integers(5)] + (generator.random(4) < 0.1) * generator.integers(1 << 20)
        frames = pack_steps(values, values % 251, generator.random(4) < [0, 0, 0.1, 0.6])
        learn = bool(generator.random() < 0.85)
        found = pipeline.train(frames) if learn else pipeline.match(frames)
        for row, fields in enumerate(zip(*(field.tolist() for field in unpack_steps(frames)), strict=True)):
            assert {stage: found[stage][row].tolist() for stage in design.stage_lengths} == loops.step(*fields, learn)
    assert {name: values.tolist() for name, values in pipeline.state.items()} == loops.state


@pytest.mark.parametrize(
    ("design", "lines"),
    [
        (load_design("sequence"), ["ABCD", "HBCG"] * 2),
        (load_design("sequence-tiny"), ["ABCD", "HBCG"] * 4),
        (TEXTBOOK, ["ABCD"] * 5 + ["HBCG"] * 40 + ["ABCD", "HBCG"] * 20),
    ],
    ids=["sequence", "sequence-tiny", "textbook"],
)
def test_it_tells_sequences_apart_by_their_starts(design, lines):
    pipeline = learned(design, lines)
    assert (expected_after(pipeline, "ABC"), expected_after(pipeline, "HBC")) == ("D", "G")


def test_it_predicts_several_futures_at_once():
    pipeline = learned(load_design("sequence"), ["ABCD", "ABCE", "ABCF", "XBCY"] * 50)
    assert expected_after(pipeline, "ABC") == "DEF"
    assert expected_after(pipeline, "ZBC") == "DEFY"  # B bursts, so every context is possible


def test_it_relearns_when_the_sequences_change():
    pipeline = learned(load_design("sequence"), ["ABCD", "XBCY"] * 10 + ["ABCY", "XBCD"])
    assert expected_after(pipeline, "ABC") == "DY"
    pipeline.train(sentences(["ABCY", "XBCD"] * 30))
    assert (expected_after(pipeline, "ABC"), expected_after(pipeline, "XBC")) == ("Y", "D")


def test_it_learns_a_cycle_that_never_ends():
    found = build_pipeline(load_design("sequence")).train(sentences(["ABCBD" * 400]))
    assert not found["anomaly"][20:].any()
    assert np.mean(found["predicted"][20:-1].sum(axis=1) == 1) > 0.99


def test_it_learns_sequences_between_noise_with_no_ends():
    generator = np.random.default_rng(0)
    pairs = zip(generator.choice(list("IJKLMNOPQRSTUVWXYZ"), 600), generator.choice(["ABCD", "HBCG"], 600), strict=True)
    frames = sentences(["".join(noise + sequence for noise, sequence in pairs)])
    predicted = build_pipeline(load_design("sequence")).train(frames)["predicted"][3::5]
    only_the_last = (predicted == np.eye(64)[unpack_steps(frames).values[4::5]]).all(axis=1)
    assert only_the_last[20:].mean() > 0.99


def test_a_full_column_evicts_the_segment_that_was_used_longest_ago():
    pipeline = learned(with_keys(load_design("sequence"), {"memory.segments": 3}), ["AZ", "BZ", "CZ", "AZ", "DZ"])
    assert [expected_after(pipeline, start) for start in "ABCD"] == ["Z", "", "Z", "Z"]


def test_nothing_is_learned_across_an_end_or_with_learning_off():
    pipeline = learned(load_design("sequence"), ["AB", "CD"] * 3)
    assert expected_after(pipeline, "AB") == ""
    assert pipeline.match(sentences(["AE", "AE"]))["alarm"].ravel().tolist() == [0, 1, 0, 1]


def test_near_values_share_columns_and_far_ones_do_not():
    frames = pack_steps([500_000, 510_000, 900_000], [0, 0, 128])
    first, near, far = map(set, build_pipeline(load_design("anomaly")).match(frames)["columns"].tolist())
    assert len(first) == 16 and len(first & near) >= 10 and len(first & far) <= 2


def test_boosting_spreads_the_wins():
    def columns_used(boost):
        design = with_keys(load_design("anomaly"), {"pooler.boost": boost})
        return len(np.unique(build_pipeline(design).train(pack_steps(np.arange(600) % 3 << 18))["columns"]))

    assert columns_used(0) <= 48 and columns_used(16) > 400


def test_a_change_of_rhythm_within_the_range_sounds_the_alarm():
    steps = np.arange(6000)
    values = np.sin(2 * np.pi * steps / 48)
    values[5000:5040] = np.random.default_rng(0).uniform(-1, 1, 40)
    alarms = build_pipeline(load_design("anomaly")).train(pack_steps(((values + 1) * 500_000).astype(int)))["alarm"]
    (first,) = np.flatnonzero(alarms[300:]) + 300
    assert 5000 <= first < 5020


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"classes": 3}, "classes does not apply to a design with a sequence memory"),
        ({"memory.activation": 17}, r"activation must be from matching \(2\) to synapses \(16\), got 17"),
        ({"pooler.active": 6}, "areas must divide columns"),
        ({"memory.initial": 16}, "initial must be at most 15 with 4 bits, got 16"),
        ({"alarm.long_steps": 1000}, "long_steps must be a power of two, got 1000"),
        ({"data.low": 2, "data.high": 2}, r"high must be above low \(2\), got 2"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        with_keys(load_design("anomaly"), keys)
