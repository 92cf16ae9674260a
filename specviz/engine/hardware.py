"""Devices: choosing one, naming it, and timing and moving data without stalling it."""

import platform
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from specviz.errors import SpecvizError, first_line, quoted
from specviz.host import gpu, instruction_sets, machine

Clock = Callable[[], float]

OUT_OF_MEMORY = "The device ran out of memory. Try a smaller model, NF4, a shorter prompt or fewer new tokens."
MEMORY_ERRORS = (
    "out of memory",
    "can't allocate memory",
    "cannot allocate memory",
    "bad_alloc",
    "_status_alloc_failed",  # cuBLAS and cuDNN
    "nvml_success == r internal assert",  # an OOM on a MIG slice such as ZeroGPU's, where torch's NVML query fails
)


def pick_device(name: str, quantization: str = "auto") -> torch.device:
    """The device for `name`, which may be "auto". CUDA with no index lets a large target be split across all GPUs."""
    if name == "auto":
        # There are quantized kernels for Apple's CPU, but not for MPS.
        mps = torch.backends.mps.is_available() and (quantization == "none" or instruction_sets.uncovered())
        name = "cuda" if cuda_obstacle() is None else "mps" if mps else "cpu"
    present = ["cpu", *(["mps"] if torch.backends.mps.is_available() else [])]
    if torch.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name not in present:
        why = f" {problem}" if name.startswith("cuda") and (problem := gpu.find(0).problem) else ""
        raise SpecvizError(f"There is no device {quoted(name)} here. This machine has: {', '.join(present)}.{why}")
    # In a container torch counts the host's cores, and threads beyond the CPU quota slow every pass.
    if name == "cpu" and (quota := machine.cpu_quota()) and quota < torch.get_num_threads():
        torch.set_num_threads(quota)
    return torch.device(name)


def cuda_obstacle() -> str | None:
    """Why torch cannot use a GPU here, or None. If there is an unusable card, `gpu.find` also logs a warning."""
    if not torch.cuda.is_available():
        built_for_gpus = torch.version.cuda or torch.version.hip
        return gpu.find(0).problem or ("torch finds no GPU" if built_for_gpus else "this build of torch is CPU-only")
    try:
        if not machine.on_zero_gpu():  # on ZeroGPU the device exists only inside a call
            torch.ones(1, device="cuda").item()
    except RuntimeError as error:  # `is_available` is true even for a card that this build has no kernels for
        if not is_out_of_memory(error):
            return gpu.find(0).problem or f"torch cannot run on this GPU ({first_line(error)})"
    return None


def disable_cudnn_attention() -> None:
    """Turns off cuDNN's attention: it builds a plan for each new shape, which slows only the first lane to use it."""
    torch.backends.cuda.enable_cudnn_sdp(False)


def compute_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    return torch.float16 if device.type == "mps" else torch.float32


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "mps":
        return f"Apple GPU ({platform.machine()})"
    threads = torch.get_num_threads()
    return f"{machine.processor_name()} CPU, {threads} thread{'' if threads == 1 else 's'}"


def cores_needed(device: torch.device) -> int:
    return torch.get_num_threads() if device.type == "cpu" else 1


def memory_bytes(device: torch.device) -> int:
    if device.type != "cuda":
        return machine.memory_bytes()
    indices = range(torch.cuda.device_count()) if device.index is None else [device.index]
    return sum(torch.cuda.get_device_properties(index).total_memory for index in indices)


def is_out_of_memory(error: BaseException) -> bool:
    said = isinstance(error, RuntimeError | OSError) and any(word in str(error).lower() for word in MEMORY_ERRORS)
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    elif device.type == "mps":
        torch.mps.synchronize()


def upload(ids: Sequence[int], device: torch.device) -> Tensor:
    """Token ids on the device, without waiting for the work that CUDA has queued."""
    return torch.tensor(ids, dtype=torch.long).to(device, non_blocking=device.type == "cuda")


def download(tensors: dict[str, Tensor]) -> dict[str, list]:
    """Small tensors as lists, in one transfer and so one host sync. Ids are exact in float32 up to 2^24."""
    flat = torch.cat([tensor.flatten().float() for tensor in tensors.values()]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors.values()])
    return {
        name: (part if tensor.is_floating_point() else part.long()).view(tensor.shape).tolist()
        for (name, tensor), part in zip(tensors.items(), parts, strict=True)
    }


def time_call(call: Callable[[], object], device: torch.device) -> float:
    synchronize(device)
    start = time.perf_counter()
    call()
    synchronize(device)
    return time.perf_counter() - start


class Stopwatch:
    """Times a step in two parts. On CUDA the split uses CUDA events, since a host sync there would stall the step."""

    def __init__(self, device: torch.device, clock: Clock) -> None:
        self._device, self._clock = device, clock
        self._marks = [self._mark()] if device.type == "cuda" else []
        self._start = self._split = clock()

    def split(self) -> None:
        if self._marks:
            self._marks.append(self._mark())
        else:
            synchronize(self._device)
            self._split = self._clock()

    def stop(self) -> tuple[float, float]:
        """Seconds before and after the split. The caller must have synchronized the device."""
        total = self._clock() - self._start
        first = self._marks[0].elapsed_time(self._marks[1]) / 1e3 if len(self._marks) > 1 else self._split - self._start
        return round(first, 7), max(round(total - first, 7), 1e-7)

    def _mark(self) -> torch.cuda.Event:
        event = torch.cuda.Event(enable_timing=True)
        event.record(torch.cuda.current_stream(self._device))
        return event
