"""Comparing drafters on one target: `measure` fills a `Comparison`, and `ranking` and `advice` read it."""
