"""Online quantile and interval estimators, around any model's predictions."""
