"""scikit-learn estimators."""

from pmshrink.estimators.classifier import ShrinkageClassifier
from pmshrink.estimators.regressor import ShrinkageRegressor
from pmshrink.estimators.selector import ProjectionSelector
from pmshrink.estimators.survival import ShrinkageSurvival

__all__ = ["ProjectionSelector", "ShrinkageClassifier", "ShrinkageRegressor", "ShrinkageSurvival"]
