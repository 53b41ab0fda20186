import itertools

import numpy as np
import pytest

from htmtwin.golden.hierarchy import Level
from htmtwin.golden.hierarchy.motion import moved, sweep
from htmtwin.golden.hierarchy.temporal import (
    NO_WINNER,
    add_transitions,
    agglomerative_groups,
    find_groups,
    greedy_groups,
)


def partition(groups):
    return sorted(np.flatnonzero(groups == group).tolist() for group in np.unique(groups))


def test_recent_steps_weigh_more_and_nodes_do_not_mix():
    adjacency = np.zeros((4, 4))
    add_transitions(adjacency, np.array([[0, 3], [1, 3], [2, NO_WINNER]]), memory=2)
    assert adjacency.tolist() == [[0, 2, 1, 0], [0, 0, 2, 0], [0, 0, 0, 0], [0, 0, 0, 2]]


def test_a_memory_longer_than_the_sweep_adds_only_the_lags_that_exist():
    adjacency = np.zeros((2, 2))
    add_transitions(adjacency, np.array([[0], [1]]), memory=5)
    assert adjacency.tolist() == [[0, 5], [0, 0]]


def test_greedy_groups_start_at_the_most_frequent_and_stop_at_the_limit():
    chain = np.diag([1.0, 5, 2, 9], k=1)
    assert greedy_groups(chain, np.array([1, 1, 7, 2, 1]), size_limit=2).tolist() == [2, 0, 0, 1, 1]
    assert partition(greedy_groups(chain, np.array([1, 1, 7, 2, 1]), size_limit=5)) == [[0, 1, 2, 3, 4]]


def test_greedy_groups_never_join_coincidences_that_did_not_meet():
    assert partition(greedy_groups(np.eye(3), np.ones(3, int), size_limit=3)) == [[0], [1], [2]]


@pytest.mark.parametrize("evenness", [0, 1, 10])
@pytest.mark.parametrize("seed", range(3))
def test_agglomerative_groups_match_the_rule_applied_naively(seed, evenness):
    adjacency = np.random.default_rng(seed).exponential(size=(20, 20)) ** 3
    links = adjacency + adjacency.T

    def affinity(pair):
        a, b = pair
        return links[np.ix_(a, b)].sum() / links[a].sum() / links[b].sum() / (len(a) * len(b)) ** evenness

    groups = [[index] for index in range(20)]
    while len(groups) > 4:
        a, b = max(itertools.combinations(groups, 2), key=affinity)
        groups = [group for group in groups if group not in (a, b)] + [sorted(a + b)]
    assert partition(agglomerative_groups(adjacency, 4, evenness)) == sorted(groups)


def test_random_groups_keep_the_sizes_and_lose_the_members():
    blocks = np.kron(np.eye(4), np.ones((6, 6)))
    learned, shuffled = (
        find_groups(blocks, np.ones(24, int), Level(groups=4, evenness=1, grouper=grouper), np.random.default_rng(0))
        for grouper in ("agglomerative", "random")
    )
    assert partition(learned) == np.arange(24).reshape(4, 6).tolist()
    assert np.bincount(shuffled).tolist() == [6] * 4
    assert partition(shuffled) != partition(learned)


@pytest.mark.parametrize(("kind", "axis"), [("horizontal", 2), ("vertical", 1)])
def test_a_sweep_moves_the_image_one_pixel_a_step(kind, axis):
    image = np.zeros((1, 9, 11), np.uint8)
    image[0, 4, 5] = 200
    for step, move in zip(range(-2, 3), sweep(kind, 5), strict=True):
        np.testing.assert_allclose(moved(image, move), np.roll(image, -step, axis), atol=1e-4)


def test_a_rotation_sweep_turns_about_the_centre_without_scaling():
    move = sweep("rotation", 21)[-1]
    np.testing.assert_allclose(move, [[np.cos(1), np.sin(1), 0], [-np.sin(1), np.cos(1), 0]], atol=1e-3)
