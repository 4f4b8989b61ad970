"""Online learning with nothing to tune."""

# Names load on first use, so that `--help` does not wait for Numba.
lazy from untuned.forecasts.combiner import Combiner
lazy from untuned.persistence.loading import load
lazy from untuned.tabular.classifier import Classifier
lazy from untuned.tabular.keyed.model import ByKey
lazy from untuned.tabular.merged import Merged
lazy from untuned.tabular.regressor import Regressor

__all__ = ["ByKey", "Classifier", "Combiner", "Merged", "Regressor", "load"]
