"""Starts app.py under all of the real `spaces`: its emulation of CUDA, packing, fork and upload.

The card that a worker then finds is the virtual one.
"""

import os
import runpy
from types import SimpleNamespace

import torch
import virtual_gpu

virtual_gpu.import_bitsandbytes()
if not torch.version.cuda:  # all that `spaces` needs of a CUDA build
    torch.version.cuda, torch._C._cuda_init, torch.cuda._is_in_bad_fork = "13.0", None, bool

from spaces.zero import config  # noqa: E402
from spaces.zero import torch as zero  # noqa: E402

config._read_gpu_information = lambda: "Model: NVIDIA RTX PRO 6000 Blackwell Server Edition"
config.get_config.cache_clear()
assert config.get_config()["duration_factor"] == 1.5
end_emulation = zero.unpatch


def reach_the_card():
    end_emulation()
    virtual_gpu.install("ZeroGPU")
    from specviz.engine.paths.cuda import matmul

    matmul._race_time_ratio = lambda contests: 1.01  # times mean nothing here


zero.unpatch = reach_the_card
demo = runpy.run_path("app.py")["demo"]

from specviz.comparing import measure  # noqa: E402
from specviz.engine.decoding.loop import Decoder  # noqa: E402
from specviz.engine.models import load  # noqa: E402
from specviz.host import busy  # noqa: E402

busy.MOST_LOST = float("inf")

# To a comparison steps come at the preset's rate, whatever this machine's pace.
steps, step = [], Decoder.step
Decoder.step = lambda decoder: steps.append(1) or step(decoder)
measure.time = SimpleNamespace(monotonic=lambda: len(steps) / demo.service.backend._tokens_per_second)

load.load_network = None  # all must have loaded at start-up
print(demo.launch(prevent_thread_lock=True, quiet=True)[1], os.getpid(), flush=True)
os.read(0, 1)  # not sys.stdin, whose lock a forked worker would wait on for ever
