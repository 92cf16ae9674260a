import os

from hypothesis import settings

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
# Tiny models gain nothing from threads, and lose much when a browser shares the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")
