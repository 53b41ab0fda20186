import signal
import threading
import time

import numpy as np
import pytest
from hierarchies import digit_rows, small_design
from sklearn.datasets import make_blobs, make_classification
from sklearn.svm import SVC

from htmtwin.errors import InputError
from htmtwin.golden.hierarchy import SvmTopNode, Zeta1TopNode, budget, build_classifier, growth, svm
from htmtwin.golden.hierarchy.kernels import rbf


@pytest.mark.parametrize("limits", [{}, {"FIRST_SET": 10}, {"FIRST_SET": 10, "SHRINKING_ROUNDS": 0}])
def test_the_svm_finds_libsvms_solution(limits, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(svm, name, value)
    features, labels = make_classification(1100, 6, n_informative=4, n_classes=3, class_sep=1.5, random_state=0)
    train, test = features[:900], features[900:]
    ours = SvmTopNode(C=3, gamma=0.7).fit(train, labels[:900])
    theirs = SVC(C=3, gamma=0.7 / train.var(axis=0).sum(), decision_function_shape="ovo").fit(train, labels[:900])
    d01, d02, d12 = theirs.decision_function(test).T
    worst = np.stack([np.minimum(d01, d02), np.minimum(-d01, d12), np.minimum(-d02, -d12)], axis=1)
    np.testing.assert_allclose(ours.decision_function(test) / svm.MARGIN_TO_LOG_ODDS, worst, atol=0.04)
    assert len(set(ours.support_) ^ set(theirs.support_)) < 0.05 * len(theirs.support_)


def test_the_svm_takes_identical_samples_of_different_classes():
    top = SvmTopNode().fit(np.ones((4, 3)), [0, 1, 0, 1])
    assert top.predict_proba(np.ones((1, 3)))[0] == pytest.approx([0.5, 0.5], abs=0.01)


def test_the_plain_top_node_counts_classes_per_tuple_of_winners():
    beliefs = np.array([[0.9, 0.1, 0, 0, 1], [0.6, 0.2, 0, 0.3, 0.5], [0.7, 0, 0, 0, 1], [0, 1, 1, 0, 0]])
    top = Zeta1TopNode(children=[2, 3]).fit(beliefs, ["a", "a", "b", "b"])
    assert top.tuples_.tolist() == [[0, 4], [1, 2]]
    assert top.counts_.tolist() == [[2, 1], [0, 1]]
    shares = top.predict_proba([[1, 0, 0, 0, 1], [0, 1, 1, 0, 0], [1, 1, 1, 0, 1]])
    np.testing.assert_allclose(shares, [[2 / 3, 1 / 3], [0, 1], [1 / 3, 2 / 3]], atol=1e-3)


def test_the_plain_top_nodes_cap_is_shared_by_classes_that_come_sorted():
    top = Zeta1TopNode(coincidences=2).fit(np.eye(6), [0, 0, 0, 1, 1, 1])
    assert top.tuples_.ravel().tolist() == [0, 3]


def test_children_must_cover_the_features():
    with pytest.raises(ValueError, match="children add up to 4 groups, but X has 3 features"):
        Zeta1TopNode(children=[2, 2]).fit(np.eye(3), [0, 1, 1])


def noisy_blobs(count, seed=0):
    """Three classes, with the true labels and with a fifth of them redrawn."""
    features, labels = make_blobs(count, 5, centers=3, cluster_std=2.5, random_state=0)
    random = np.random.default_rng(seed)
    return features, labels, np.where(random.random(count) < 0.2, random.integers(3, size=count), labels)


@pytest.mark.parametrize(("most", "limits", "kept"), [(30, {}, 30), (10**4, {"MAX_PAIR_SUPPORT": 50}, 384)])
def test_the_svm_keeps_to_its_budget_and_still_finds_the_classes(most, limits, kept, monkeypatch):
    for name, value in (limits | {"PLACED": 12}).items():
        monkeypatch.setattr(svm, name, value)
    features, truth, labels = noisy_blobs(1500)
    one, two = (SvmTopNode(budget=most, n_jobs=jobs).fit(features, labels) for jobs in (1, 2))
    assert len(one.support_vectors_) == kept
    assert np.mean(one.predict(features) == truth) > SVC().fit(features, labels).score(features, truth) - 0.015
    assert np.array_equal(one.decision_function(features), two.decision_function(features))


@pytest.fixture
def four_placed_a_class(monkeypatch):
    for name, value in {"MAX_SET": 0, "PLACED": 0, "PLACED_PER_CLASS": 4}.items():
        monkeypatch.setattr(svm, name, value)


def chequerboard(count, seed):
    """Three classes whose boundaries need many vectors."""
    features = np.random.default_rng(seed).uniform(0, 5, (count, 2))
    return features, features.astype(int).sum(axis=1) % 3


@pytest.mark.parametrize("most", [100, 300])
def test_more_of_the_budget_is_used_where_that_reads_better(most, four_placed_a_class):
    train, test = chequerboard(1200, 0), chequerboard(600, 1)
    placed = SvmTopNode(gamma=8, budget=most).fit(*train, draft=True)
    one, two = (SvmTopNode(gamma=8, budget=most, n_jobs=jobs).fit(*train) for jobs in (1, 2))
    assert (len(placed.support_vectors_), len(one.support_vectors_)) == (12, most)
    assert one.score(*test) > max(0.8, placed.score(*test) + 0.15)
    assert np.array_equal(one.decision_function(test[0]), two.decision_function(test[0]))


def test_no_pair_grows_past_its_limit(four_placed_a_class, monkeypatch):
    monkeypatch.setattr(growth, "ADDED_PER_PAIR", 40)
    features, labels = chequerboard(1200, 0)
    assert len(SvmTopNode(gamma=8).fit(features, labels % 2).support_vectors_) == 2 * 4 + 40


def test_a_class_of_few_samples_leaves_its_share_of_the_budget_to_the_others(four_placed_a_class):
    features, labels = chequerboard(1200, 0)
    features, labels = np.r_[features, [[6, 6], [-1, -1]]], np.r_[labels, 3, 4]
    top = SvmTopNode(gamma=8, budget=200).fit(features, labels)
    assert (top.n_support_[3:].tolist(), top.n_support_.sum()) == ([1, 1], 200)
    assert top.predict(features[-2:]).tolist() == [3, 4]


def test_copies_of_samples_with_wrong_labels_show_no_gain_when_held_out_together(four_placed_a_class):
    random, origins = np.random.default_rng(0), np.tile(np.arange(200), 3)
    features, truth = make_blobs(200, 20, centers=2, cluster_std=6, random_state=0)
    features, labels = features[origins], (truth ^ (random.random(200) < 0.2))[origins]
    assert len(SvmTopNode().fit(features, labels, groups=origins).support_vectors_) == 8
    assert len(SvmTopNode().fit(features, labels).support_vectors_) > 100


def test_views_are_held_out_with_their_image_and_only_the_last_fit_is_validated(four_placed_a_class, monkeypatch):
    seen = []
    monkeypatch.setattr(growth.Growth, "gains", lambda self, groups, workers: seen.append((self.labels, groups)))
    rows, labels = digit_rows("train", 30)
    build_classifier(small_design(views=2), verbose=False).fit(rows, labels)
    ((all_labels, groups),) = seen
    assert (len(groups) > 30, len(set(groups))) == (True, 30)
    assert np.array_equal(all_labels, labels[groups])


def test_a_pair_reaches_the_minimum_of_its_loss():
    features, _, labels = noisy_blobs(3000)
    points, signs = (features / 10).astype(np.float32), np.where(labels == 0, 1, -1).astype(np.float32)
    solution, vectors = budget.solve_weights(points, signs, points[:12], 3)[0], points[:12]
    rows = np.c_[rbf(points, vectors), np.ones(len(points))] * signs[:, None]
    norm = np.pad(rbf(vectors, vectors) / 3, (0, 1)) + budget.RIDGE * np.eye(13)
    assert np.abs(norm @ solution - np.maximum(1 - rows @ solution, 0) @ rows).max() < 0.01


def test_a_budget_below_the_classes_is_refused():
    with pytest.raises(InputError, match="3 classes need as many support vectors, got a budget of 2"):
        SvmTopNode(budget=2).fit(np.eye(3), [0, 1, 2])


@pytest.mark.parametrize("module", [svm, budget])
def test_ctrl_c_stops_a_pair_that_is_under_way(module, monkeypatch):
    """The interrupt comes in the pair's first kernel. With 40 parts or more to go, it must not finish them."""
    calls = []

    def interrupted(rows, columns):
        calls.append(len(rows))
        if len(calls) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.1)
        return rbf(rows, columns)

    monkeypatch.setattr(module, "rbf", interrupted)
    monkeypatch.setattr(svm, "KERNEL_VALUES", 1)
    monkeypatch.setattr(svm, "MAX_SET", 4000 if module is svm else 0)
    monkeypatch.setattr(budget, "BATCH", 8)
    features, _, labels = noisy_blobs(320)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    with pytest.raises(KeyboardInterrupt):
        SvmTopNode(n_jobs=1).fit(features, labels % 2)
    signal.signal(signal.SIGINT, before)
    assert len(calls) < 20
