"""Turns what scikit-learn passes as ``X`` into rows for a table model."""

from collections.abc import Iterable
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from untuned.core.extras import require_extra

with require_extra("sklearn"):
    from sklearn.base import BaseEstimator
    from sklearn.utils import Tags, check_array
    from sklearn.utils.validation import validate_data


def _convert_to_matrix(X: Any) -> Any:
    """Return an array or a CSR matrix in which text is still text, and numbers still numbers."""
    matrix = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if matrix.dtype.kind not in "OU":
        return matrix
    cells = np.asarray(X, object)
    cell_types = set(map(type, cells.flat))
    if cell_types <= {int, float}:
        return cells.astype(float)
    if dict in cell_types:  # under the `string` tag, scikit-learn expects one to be read as text
        return np.frompyfunc(lambda cell: str(cell) if type(cell) is dict else cell, 1, 1)(cells)
    return cells


class PositionalEstimator(BaseEstimator):  # type: ignore[misc]
    """Matches columns by position, as scikit-learn does, and passes them to the model by name."""

    n_features_in_: int
    _array_width: int | None = None  # of the arrays that the model can take as they are

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _validate_first_rows(self, X: Any) -> Any:
        """Return the rows, and record their columns as the expected ones."""
        self._array_width = None
        rows = self._check_rows(X, reset=True)
        if not hasattr(self, "feature_names_in_"):
            self._array_width = self.n_features_in_
        return rows

    def _validate_rows(self, X: Any) -> Any:
        is_plain_array = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiub" and len(X)
        return X if is_plain_array and X.shape[1] == self._array_width else self._check_rows(X)

    def _check_rows(self, X: Any, *, reset: bool = False) -> Any:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        is_frame = isinstance(frame, nw.DataFrame)
        if is_frame and 0 in frame.shape:
            raise ValueError(f"X needs at least a row and a column; got shape {frame.shape}.")
        rows: Any = frame if is_frame else _convert_to_matrix(X)
        validate_data(self, X if is_frame else rows, reset=reset, skip_check_array=True)
        has_names = hasattr(self, "feature_names_in_")
        if is_frame:
            if has_names and rows.columns == self._get_feature_names():
                return rows
            return rows.rename(dict(zip(rows.columns, self._get_feature_names(), strict=True)))
        if not has_names:
            return rows
        names, rows = self._get_feature_names(), rows.toarray() if sparse.issparse(rows) else rows
        cells = rows if rows.dtype.kind in "mM" else rows.tolist()  # which makes nanoseconds ints
        return [dict(zip(names, row, strict=True)) for row in cells]

    def _get_feature_names(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", range(self.n_features_in_))))

    def _resolve_categorical(self, categorical: Iterable[str | int] | None) -> list[str]:
        names, requested = self._get_feature_names(), () if categorical is None else categorical
        names_by_column: dict[str | int, str] = {
            **dict(enumerate(names)),
            **{name: name for name in names},
        }
        columns = [requested] if isinstance(requested, str) else list(requested)
        for column in columns:
            if column not in names_by_column or isinstance(column, bool | np.bool_):
                raise ValueError(
                    f"categorical must list names or positions of the columns {names[:10]}; "
                    f"got {column!r}."
                )
        return [names_by_column[column] for column in columns]
