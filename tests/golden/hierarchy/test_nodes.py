"""The nodes against the paper's formulas, written out with plain loops."""

import numpy as np
import pytest
from hierarchies import digit_rows

from htmtwin.golden.hierarchy import HierarchyTransformer, Level
from htmtwin.golden.hierarchy.node import Node, winners
from htmtwin.golden.hierarchy.spatial import BLANK, PatchPooler, TuplePooler
from htmtwin.golden.hierarchy.temporal import NO_WINNER

FREQUENCIES = np.array([3, 1, 2, 5, 4])
GROUPS = np.array([1, 0, 1, 0, 1])


def propagate(beliefs, propagation):
    members = [group == GROUPS for group in (0, 1)]
    if propagation == "max":
        return [beliefs[own].max() for own in members]
    return [np.average(beliefs[own], weights=FREQUENCIES[own]) for own in members]


def test_a_patch_is_stored_only_beyond_max_distance_of_every_stored_one():
    patches = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [1, 1, 1]], np.float32)
    assert PatchPooler(Level(max_distance=1)).memorize(patches).tolist() == [[0, 0, 0], [1, 1, 0], [0, 1, 1]]
    assert len(PatchPooler(Level(max_distance=0)).memorize(np.tile(patches, (2, 1)))) == 6
    assert len(PatchPooler(Level(coincidences=2, groups=2)).memorize(patches)) == 2


def test_tuples_differ_by_the_number_of_children_that_disagree():
    tuples = np.array([[1, 1, 1], [9, 1, 1], [2, 2, 1]], np.int32)
    assert TuplePooler(Level(max_distance=1)).memorize(tuples).tolist() == [[1, 1, 1], [2, 2, 1]]


@pytest.mark.parametrize("propagation", ["max", "sum"])
def test_first_level_beliefs_are_gaussian_in_the_distance(propagation):
    generator = np.random.default_rng(0)
    images, stored = generator.random((1, 6, 9, 100), np.float32), generator.random((5, 9), np.float32)
    level = Level(field=3, step=3, sigma=1.5, propagation=propagation)
    beliefs = Node.from_groups(PatchPooler(level), stored, FREQUENCIES, GROUPS).infer(images)
    assert beliefs.shape == (2, 2, 3, 100)
    for row, column, image in np.ndindex(2, 3, 100):
        patch = images[0, 3 * row : 3 * row + 3, 3 * column : 3 * column + 3, image].ravel()
        expected = propagate(np.exp(-np.square(stored - patch).sum(axis=1) / 1.5**2), propagation)
        assert beliefs[:, row, column, image] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("propagation", ["max", "sum"])
@pytest.mark.parametrize(
    ("combine", "rule"),
    [
        ("sum", lambda b: b.mean(axis=1)),
        ("product", lambda b: b.prod(axis=1)),
        ("geometric", lambda b: b.prod(axis=1) ** 0.25),
        ("gaussian", lambda b: np.exp(-(1 - b.mean(axis=1)) / 0.5**2)),
    ],
)
def test_upper_beliefs_combine_the_childrens(combine, rule, propagation):
    generator = np.random.default_rng(1)
    below, stored = generator.random((3, 4, 2, 150), np.float32), generator.integers(3, size=(5, 4))
    pooler = TuplePooler(Level(combine=combine, sigma=0.5, propagation=propagation))
    beliefs = Node.from_groups(pooler, stored + 1, FREQUENCIES, GROUPS).infer(below)
    for row, image in np.ndindex(2, 150):
        children = below[:, 2 * row : 2 * row + 2, :, image].reshape(3, 4)
        expected = propagate(rule(children[stored, range(4)]), propagation)
        assert beliefs[:, row, 0, image] == pytest.approx(expected, rel=1e-4)


def test_an_upper_pattern_is_the_winning_groups_with_blanks_for_faint_and_absent_children():
    below = np.zeros((2, 2, 3, 1), np.float32)
    below[:, 0, 0, 0], below[:, 0, 1, 0], below[:, 1, 0, 0], below[:, 1, 2, 0] = [0.9, 0], [0.2, 0.7], 0.05, [0, 1]
    pooler = TuplePooler(Level(blank=0.1))
    assert pooler.patterns(pooler.read(below).values).tolist() == [[1, 2, BLANK, BLANK], [BLANK, BLANK, 2, BLANK]]


def test_blank_patches_have_no_winner():
    pooler = PatchPooler(Level(field=1, step=1, blank=0.2))
    reading = pooler.read(np.array([0, 0.1, 0.4, 1], np.float32).reshape(1, 1, 4, 1))
    assert winners(pooler, np.array([[1], [0.3]], np.float32), reading).tolist() == [NO_WINNER, NO_WINNER, 1, 0]


def test_sweeps_alone_teach_a_node_to_tell_horizontal_lines_from_vertical():
    lines = np.zeros((2, 12, 12))
    lines[0, 6], lines[1, :, 6] = 1, 1
    level = Level(field=4, step=4, blank=0.5, groups=2, evenness=1, sweep_frames=8)
    node = HierarchyTransformer([level], components=0).fit(lines).encoder_.network.nodes[0]
    upright = [bool((patch == patch[0]).all()) for patch in node.coincidences.reshape(-1, 4, 4).round(3)]
    assert node.starts.tolist() == [0, 4, 8]
    assert upright in ([True] * 4 + [False] * 4, [False] * 4 + [True] * 4)


def test_any_number_of_levels_stack_and_each_keeps_to_its_cap():
    levels = [Level(coincidences=12, groups=5, sweep_images=8, sweep_frames=2, regions=0)] * 3
    levels.append(Level(coincidences=12, groups=3, sweep_images=8, grouper="greedy"))
    transformer = HierarchyTransformer(levels, components=0, size_weight=0)
    features = transformer.fit_transform(digit_rows("train", 40)[0])
    nodes = transformer.encoder_.network.nodes
    assert [len(node.coincidences) for node in nodes] == [12] * 4
    assert features.shape == (40, nodes[-1].groups)
