"""Turns records into figures and sentences. Every number that is shown is computed here, once."""
