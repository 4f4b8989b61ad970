"""Tests and alarms by betting, which stay valid however often one looks."""

lazy from untuned.monitoring.drift import DriftDetector

__all__ = ["DriftDetector"]
