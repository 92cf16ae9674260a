"""Finding, inspecting, sizing, loading and caching models."""
