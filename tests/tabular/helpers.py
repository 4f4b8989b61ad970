"""Small tables with every type of column, and functions that run a model on them."""

import numpy as np

from untuned import Classifier, Regressor


def create_mixed_rows(row_count=700, seed=0):
    """Return dict rows with missing values, a late column and late levels, and numeric targets."""
    rng, rows, targets = np.random.default_rng(seed), [], []
    for t in range(row_count):
        a, b, shop = *rng.normal(size=2).tolist(), int(rng.integers(2 + t // 40))
        row = {"a": a, "b": 50 + 7 * b, "shop": f"s{shop}", "trend": float(t), "id": f"row {t}"}
        if rng.random() < 0.1:
            row["b"] = None
        if t > row_count // 3:
            row["late"] = float(rng.integers(3))
        rows.append(row)
        targets.append(2 * a - abs(b) + shop % 3 + (a > 0) * (b > 0) + 0.2 * rng.normal())
    return rows, targets


def create_example(task, row_count=700, seed=0, **options):
    """Return an untrained model, rows and targets. Every 41st target is missing."""
    rows, targets = create_mixed_rows(row_count, seed)
    if task == "binary":
        targets = [y > 0 for y in targets]
    if task == "multiclass":
        targets = [
            "low" if y < 0 else "high" if y < 3 or t < 200 else "top" for t, y in enumerate(targets)
        ]
    targets = [None if t % 41 == 40 else y for t, y in enumerate(targets)]
    return (Regressor if task == "regression" else Classifier)(**options), rows, targets


def get_outputs(run, width=3):
    """Return the predictions, or the probabilities padded with zeros to `width` columns."""
    if run.probabilities is None:
        return run.predictions
    return np.pad(run.probabilities, ((0, 0), (0, width - run.probabilities.shape[1])))


def learn_row_by_row(model, rows, targets, weights):
    """Predict and learn each row with the single-row methods. The result is as `get_outputs`'s."""
    outputs = []
    for row, target, weight in zip(rows, targets, weights, strict=True):
        if isinstance(model, Regressor):
            outputs.append(model.predict_one(row))
        else:
            outputs.append([*model.predict_proba_one(row).values(), 0, 0, 0][:3])
        model.learn_one(row, target, weight)
    return np.array(outputs)


def predict_frozen(model, rows):
    return model.predict(rows) if isinstance(model, Regressor) else model.predict_proba(rows)
