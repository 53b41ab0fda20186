import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from htmtwin.golden.hierarchy import SvmTopNode, Zeta1TopNode, svm


@pytest.mark.parametrize("limits", [{}, {"FIRST_SET": 10}, {"FIRST_SET": 10, "SHRINKING_ROUNDS": 0}, {"MAX_SET": 5}])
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
