"""Display names of scores and metrics, for the report and the command line."""

PREDICTION_TITLES = {"next": "untuned, online prediction", "steady": "untuned, frozen prediction"}
PREDICTION_DESCRIPTIONS = {
    PREDICTION_TITLES["next"]: "also uses the latest rows' errors",
    PREDICTION_TITLES["steady"]: "what the saved model predicts for unrelated rows",
}
METRIC_TITLES = {"rmse": "RMSE", "r2": "R²", "accuracy": "accuracy", "auc": "AUC"}


def get_score_titles(is_classification: bool) -> dict[str, str]:
    """Return the title of each entry in a table model's ``run.losses``."""
    return PREDICTION_TITLES | {
        "running_mean": "baseline: class prior" if is_classification else "baseline: running mean",
        "last_label": "baseline: last label",
    }


def get_loss_title(is_classification: bool) -> str:
    return "log loss" if is_classification else "squared error"
