"""NumPy references of ML-Poly and the default combiner for squared loss, without clipping."""

import numpy as np

from untuned.experts import AdaptMLProd, Squint


class MLPoly:
    def __init__(self, count, window=np.inf, uses_true_loss=False):
        self.decay, self.uses_true_loss = 1 - 1 / window, uses_true_loss
        self.regrets, self.squares, self.max_square = np.zeros(count), np.zeros(count), 0.0

    def predict_row(self, x):
        awake = ~np.isnan(x)
        weights = (self.regrets.clip(0) / (self.squares + (self.max_square or 1)))[awake]
        return weights @ x[awake] / weights.sum() if weights.any() else x[awake].mean()

    def learn_row(self, x, y):
        prediction = self.predict_row(x)
        regrets = (
            (prediction - y) ** 2 - (x - y) ** 2
            if self.uses_true_loss
            else 2 * (prediction - y) * (prediction - x)
        )
        regrets = np.nan_to_num(regrets)
        self.regrets = self.decay * self.regrets + regrets
        self.squares = self.decay * self.squares + regrets**2
        self.max_square = max(self.decay * self.max_square, (regrets**2).max())


class ExpertForecaster:
    def __init__(self, rule):
        self.rule = rule

    def predict_row(self, x):
        return self.rule.predict(awake=1.0 - np.isnan(x)) @ np.nan_to_num(x)

    def learn_row(self, x, y):
        self.rule.update(2 * (self.predict_row(x) - y) * np.nan_to_num(x), awake=1.0 - np.isnan(x))


class Ridge:
    def __init__(self, count, window):
        self.decay, self.squared_targets, self.row_count = 1 - 1 / window, 0.0, 0.0
        self.gram_matrix = np.zeros((count + 1, count + 1))
        self.cross_moments, self.weights = np.zeros((2, count + 1))

    def compute_features(self, x):
        return np.append(np.nan_to_num(x - np.nanmedian(x)), 1.0)

    def predict_row(self, x):
        return np.nanmedian(x) + self.weights @ self.compute_features(x)

    def learn_row(self, x, y):
        z, target = self.compute_features(x), y - np.nanmedian(x)
        self.gram_matrix = self.decay * self.gram_matrix + np.outer(z, z)
        self.cross_moments = self.decay * self.cross_moments + target * z
        self.squared_targets = self.decay * self.squared_targets + target**2
        self.row_count = self.decay * self.row_count + 1
        penalties = np.append(
            4 * (self.gram_matrix.diagonal()[:-1] + self.squared_targets) / self.row_count, 4.0
        )
        system = self.gram_matrix + np.diag(penalties)
        for i in 2 * list(range(len(z))):
            self.weights[i] += (self.cross_moments[i] - system[i] @ self.weights) / system[i, i]


def run_stack(forecasts, outcomes, horizon=1):
    count, windows = forecasts.shape[1], (np.inf, 256, 16)
    members = [
        MLPoly(count, window, uses_true_loss)
        for uses_true_loss in (False, True)
        for window in windows
    ]
    members += [ExpertForecaster(Squint(count)), *(Ridge(count, window) for window in windows)]
    aggregator = ExpertForecaster(AdaptMLProd(11))
    member_predictions, predictions, last_error = [], [], 0.0
    for t, x in enumerate(forecasts):
        current = [member.predict_row(x) for member in members]
        member_predictions.append(np.array([*current, current[0] + last_error]))
        predictions.append(aggregator.predict_row(member_predictions[t]))
        if (ready_index := t - horizon + 1) >= 0:
            for member in members:
                member.learn_row(forecasts[ready_index], outcomes[ready_index])
            aggregator.learn_row(member_predictions[ready_index], outcomes[ready_index])
            last_error = outcomes[ready_index] - member_predictions[ready_index][0]
    return np.array(predictions)


def run_rule(rule, forecasts, outcomes):
    predictions = []
    for x, y in zip(forecasts, outcomes, strict=True):
        predictions.append(rule.predict_row(x))
        rule.learn_row(x, y)
    return np.array(predictions)


def compute_half_widths(errors, coverage):
    widths, multiplier, total, count, outcome_count = [], 1.0, 0.0, 0.0, 0
    for error in abs(errors):
        widths.append(max(multiplier, 0) * total / max(count, 1))
        if total > 0:
            outcome_count += 1
            multiplier += ((error > widths[-1]) - (1 - coverage)) / np.sqrt(min(outcome_count, 400))
        total, count = total * 15 / 16 + error, count * 15 / 16 + 1
    return np.array(widths)
