"""The engine's jobs: run a race, run one prompt of a comparison, or describe and size models."""
