import math
import os
import tempfile

from hypothesis import settings

from specviz.host import busy

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
# Tiny models gain nothing from threads, and lose much when a browser shares the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# A cache of the run's own: the kernels are compiled once for all workers and their child processes.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory(prefix="specviz-cache-")
    os.environ["SPECVIZ_CACHE"] = _CACHE.name

busy.MOST_LOST = math.inf  # tests share their cores, and no result may depend on that

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--virtual-gpu", metavar="CARD", help="run on a virtual T4, 4090 or ZeroGPU")


def pytest_configure(config):
    if card := config.getoption("virtual_gpu"):
        import virtual_gpu

        virtual_gpu.install(card)
