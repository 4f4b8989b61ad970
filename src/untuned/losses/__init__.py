"""Losses of a linear prediction, and their sequence over a feature matrix."""

lazy from untuned.losses.linear import LinearLosses
lazy from untuned.losses.loss import Loss
lazy from untuned.losses.standard import Absolute, Hinge, Logistic, Pinball, Squared

__all__ = ["Absolute", "Hinge", "LinearLosses", "Logistic", "Loss", "Pinball", "Squared"]
