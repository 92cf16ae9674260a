"""Tuned ways to run a model. Each is checked against the model's ordinary forward before it is used."""
