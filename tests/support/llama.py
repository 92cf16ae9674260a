"""A real llama-server on loopback, and GGUF files for it."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request

import psutil
import pytest

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# .ci/run installs one, so there its absence must fail.
needed = pytest.mark.skipif(
    not shutil.which("llama-server") and not os.environ.get("SPECVIZ_TEST_LLAMA"), reason="needs llama-server on PATH"
)


def write_gguf(name, path, kind="Q8_0"):
    """A Llama checkpoint with a byte-level tokenizer, as SmolLM2 is."""
    import gguf
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    config, file = model.config, gguf.GGUFWriter(path, "llama")
    file.add_block_count(config.num_hidden_layers)
    file.add_context_length(config.max_position_embeddings)
    file.add_embedding_length(config.hidden_size)
    file.add_feed_forward_length(config.intermediate_size)
    file.add_head_count(config.num_attention_heads)
    file.add_head_count_kv(config.num_key_value_heads)
    file.add_layer_norm_rms_eps(config.rms_norm_eps)
    file.add_rope_freq_base(float(config.rope_parameters["rope_theta"]))
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    ids, control = range(config.vocab_size), tokenizer.added_tokens_decoder
    file.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    file.add_token_types([gguf.TokenType.CONTROL if id in control else gguf.TokenType.NORMAL for id in ids])
    file.add_token_merges(list(map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])))
    file.add_bos_token_id(tokenizer.bos_token_id)
    file.add_eos_token_id(tokenizer.eos_token_id or tokenizer.bos_token_id)
    file.add_add_bos_token(False)
    if tokenizer.chat_template:
        file.add_chat_template(tokenizer.chat_template)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        weight = parameter.detach().float()
        if "q_proj" in key or "k_proj" in key:  # llama.cpp rotates adjacent pairs
            weight = weight.view(-1, 2, config.head_dim // 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        stored = gguf.GGMLQuantizationType[kind if weight.ndim > 1 else "F32"]
        file.add_tensor(names.get_name(key, (".weight",)), gguf.quantize(weight.numpy(), stored), raw_dtype=stored)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return str(path)


def free_port(port=0):
    """Raises if `port` is taken, so that no test ever talks to a server that is not its own."""
    with socket.create_server(("127.0.0.1", port)) as held:
        return held.getsockname()[1]


def server(*flags):
    port = free_port()
    return started(["llama-server", "--host", "127.0.0.1", "--port", str(port), *map(str, flags)], port)


@contextlib.contextmanager
def started(command, port, cwd=None):
    """Yields the address once the model has loaded."""
    address, environment = f"http://127.0.0.1:{port}", {"LLAMA_ARG_THREADS": "1", **os.environ}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=cwd, env=environment)
        try:
            deadline = time.monotonic() + 120
            while not _healthy(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise AssertionError(log.read().decode(errors="replace")[-3000:])
                time.sleep(0.1)
            yield address
        finally:
            for child in psutil.Process(process.pid).children() if process.poll() is None else ():  # a router's
                child.kill()
            process.kill()
            process.wait()


def post(address, path, body):
    request = urllib.request.Request(address + path, json.dumps(body).encode(), {"content-type": "application/json"})
    with DIRECT.open(request, timeout=120) as response:
        return json.load(response)


def _healthy(address):
    with contextlib.suppress(OSError), DIRECT.open(f"{address}/health", timeout=5):
        return True
    return False
