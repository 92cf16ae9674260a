"""One request to race or compare, and the default models for this machine."""
