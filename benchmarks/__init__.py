"""Ratios against the usual alternatives, each measured in one run. See docs/performance.md."""
