"""Learning by model selection: Foster, Kale, Mohri and Sridharan (2017)."""

from untuned.learners.selection.constant import Constant
from untuned.learners.selection.matrix_weights import MatrixWeights, ParameterFreeMatrixWeights
from untuned.learners.selection.mirror_descent import MirrorDescent
from untuned.learners.selection.models import ModelSelection
from untuned.learners.selection.norms import LpNorm, Norm
from untuned.learners.selection.parameter_free import (
    MultiNormMirrorDescent,
    ParameterFreeMirrorDescent,
)
from untuned.learners.selection.pca import OnlinePCA
from untuned.learners.selection.selection import Selection

__all__ = [
    "Constant",
    "LpNorm",
    "MatrixWeights",
    "MirrorDescent",
    "ModelSelection",
    "MultiNormMirrorDescent",
    "Norm",
    "OnlinePCA",
    "ParameterFreeMatrixWeights",
    "ParameterFreeMirrorDescent",
    "Selection",
]
