import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_splines as bs
from bayes_splines.sklearn import SplineClassifier, SplineRegressor
from tests.cases import sine

DATA = sine(300).assign(g=list("ab") * 150)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_splines.FitWarning")
@parametrize_with_checks([SplineRegressor(draws=100), SplineClassifier(draws=100)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_frames_labels_become_a_factor_and_the_whole_fit_is_kept():
    model = SplineRegressor(random_state=0).fit(DATA[["x", "g"]], DATA["y"])
    assert isinstance(model.fit_, bs.BayesianFit)
    assert model.fit_.formula == "y ~ s(x) + g"
    mean, sd = model.predict(DATA[["x", "g"]], return_std=True)
    np.testing.assert_allclose(mean, model.fit_.predict()["mean"])
    assert ((DATA["y"] - mean) / sd).std() == pytest.approx(1, abs=0.1)


def test_a_search_on_two_cores_prefers_the_curve_to_the_line():
    pipeline = make_pipeline(StandardScaler(), SplineRegressor(random_state=0))
    search = GridSearchCV(pipeline, {"splineregressor__formula": ["x0", "s(x0)"]}, cv=3, n_jobs=2)
    search.fit(DATA[["x"]].to_numpy(), DATA["y"])
    assert search.best_params_ == {"splineregressor__formula": "s(x0)"}
    assert search.best_score_ > 0.9


def test_the_classifier_keeps_the_users_labels():
    labels = np.where(DATA["y"] > 0, "up", "down")
    model = SplineClassifier(random_state=0)
    assert cross_val_score(model, DATA[["x"]], labels, cv=2).min() > 0.88
    assert model.fit(DATA[["x"]], labels).predict(pd.DataFrame({"x": [0.25, 0.75]})).tolist() == [
        "up",
        "down",
    ]
