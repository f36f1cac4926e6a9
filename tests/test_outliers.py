"""`KernelDensity` as a detector of outliers."""

import numpy as np
import pytest

pytest.importorskip("sklearn")

from sklearn.metrics import roc_auc_score

from gpukde.sklearn import KernelDensity

r = np.random.default_rng(0)
X = np.r_[r.normal(size=(1000, 50)), 2 * r.normal(size=(20, 50))]
ODD = np.arange(len(X)) >= 1000


def test_the_default_ranks_the_training_rows_in_many_dimensions():
    model = KernelDensity()
    assert ((model.fit_predict(X) < 0) != ODD).sum() <= 2
    assert roc_auc_score(ODD, -model.score_samples(X)) > 0.98
    assert roc_auc_score(ODD, -model.decision_function(X)) > 0.98


@pytest.mark.parametrize("how", [{}, {"bandwidth": 0.3}, {"covariance": "scott"}], ids=str)
def test_new_rows_are_flagged_as_often_as_training_rows(how):
    model = KernelDensity(contamination=0.1, **how)
    labels = model.fit_predict(X[:1000, :8])
    assert (labels < 0).sum() == 100
    assert (model.predict(X[:1000, :8]) == labels).all()
    assert (model.predict(X[:1000, 8:16]) < 0).mean() == pytest.approx(0.1, abs=0.04)


def test_a_constant_column_changes_no_label_until_it_changes():
    rows, wider = X[:, :2], np.c_[X[:, 0], np.full(len(X), 7.0), X[:, 1]]
    model = KernelDensity(bounds=[(-20, 20), None, None])
    assert (
        model.fit_predict(wider) == KernelDensity(bounds=[(-20, 20), None]).fit_predict(rows)
    ).all()
    assert model.predict([[0, 7, 0], [0, 7.5, 0]]).tolist() == [1, -1]
    assert (model.sample(5, 0)[:, 1] == 7).all()


def test_masked_rows_and_a_bad_contamination():
    masked = np.ma.array(X[:200, :2], mask=np.arange(400).reshape(200, 2) == 6)
    labels = KernelDensity(contamination=0.05).fit_predict(masked)
    assert labels[3] == -1
    assert (
        np.delete(labels, 3)
        == KernelDensity(contamination=0.05).fit_predict(np.delete(masked.data, 3, 0))
    ).all()
    with pytest.raises(ValueError, match="contamination"):
        KernelDensity(contamination=0.7).fit(X)


@pytest.mark.parametrize("zeros", [0, 0.8])
def test_the_default_flags_next_to_nothing_in_clean_data(zeros):
    rows = np.random.default_rng(0).random((2000, 2))
    assert (KernelDensity().fit_predict(rows[:, :1] * (rows[:, 1:] >= zeros)) < 0).mean() < 0.003


def test_copies_of_unequal_weight_get_one_label_and_bounds_go_by_name():
    frame = pytest.importorskip("pandas").DataFrame(
        abs(np.tile(X[:100, :2], (2, 1))), columns=["a", "b"]
    )
    model = KernelDensity(0.3, contamination=0.1, bounds={"b": (0, None)})
    labels = model.fit_predict(frame, sample_weight=np.random.default_rng(0).random(200))
    assert (labels == model.predict(frame)).all()
    assert np.isinf(model.score_samples(frame[:1].assign(b=-1.0))).all()
