"""The child process of `specviz check`. It prints each stage as it begins, so that a crash can be traced to one."""

import json
import sys
from typing import Any

from specviz.errors import first_line
from specviz.host import gpu


def main(names: list[str]) -> None:
    """Runs the named trials. With no names, lists the GPUs and every trial, with any reason to skip it."""
    try:
        _say(stage="importing")
        from specviz.engine.bench import trials

        if not names:
            _say(stage="asking torch")
            _say(trials={trial.name: trial.obstacle() for trial in trials.TRIALS})
            _say(gpus=_gpus(), gpu_problem=gpu.find(0).problem)
        for trial in trials.TRIALS:
            if trial.name in names:
                _say(detail=trials.run(trial, begin=lambda stage: _say(stage=stage)))
        _say(stage="leaving", finished=True)
    except Exception as error:
        _say(error=f"{first_line(error)} ({type(error).__name__})")


def _gpus() -> list[str]:
    import torch

    lines = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        own = torch.cuda.get_device_properties(index)
        lines.append(f"{own.name}, {own.total_memory / 1e9:.0f} GB, compute capability {own.major}.{own.minor}")
    if torch.version.hip or torch.version.cuda:
        lines.append(
            f"torch is built for {'ROCm' if torch.version.hip else 'CUDA'} {torch.version.hip or torch.version.cuda}"
        )
    # nvidia-smi also lists cards that torch cannot use, which is when the report matters most.
    return lines + sorted({f"nvidia-smi lists {card.name}, with driver {card.driver}" for card in gpu.cards()})


def _say(**facts: Any) -> None:
    print("\n" + json.dumps({"specviz": facts}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
