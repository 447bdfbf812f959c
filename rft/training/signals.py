"""Moved to rft.signals."""

from rft.signals import StopRequest, catch_stop_signals

__all__ = ["StopRequest", "catch_stop_signals"]
