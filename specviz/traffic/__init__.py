"""Measures serving engines under load from many users."""
