"""Checkpoints as they are published: each runs as its makers meant, or is refused with what to do instead."""

import functools
import json
import shutil

import pytest
import shrunk
import tiny
import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

import specviz
from specviz import SpecvizError
from specviz.engine.decoding.runner import Runner


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(tiny.folder(), tmp_path / "model")


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def race(target, **options):
    usual = {"prompt": tiny.PROMPT, "draft": target, "max_new_tokens": 24, "quantization": "none"}
    return specviz.race(**usual | options, target=target)


def written(run):
    summary = run.summary()
    assert summary["identical"]
    return summary["speculative"]["token_ids"]


def test_suppressed_tokens_are_read_from_the_generation_config(copy):
    edit(copy / "generation_config.json", suppress_tokens=[3, 5, 50_000], begin_suppress_tokens=[7])
    model = tiny.model(str(copy))
    assert (model.suppress_tokens, model.begin_suppress_tokens) == ((3, 5), (7,))


@pytest.mark.parametrize("named_as", ["eos_token", "eot_token", "what the template ends a turn with"])
def test_an_end_of_turn_token_that_only_the_tokenizer_names(copy, named_as):
    free, tokenizer = tiny.generate(tiny.folder()), tiny.tokenizer()
    names = tokenizer.convert_ids_to_tokens(free)
    stop = next(index for index in range(4, 24) if not names[index].isascii() and free[index] not in free[:index])
    if named_as == "eos_token":
        tokenizer.eos_token = names[stop]
    elif named_as == "eot_token":
        tokenizer._set_model_specific_special_tokens({"eot_token": names[stop]})
    else:
        tokenizer.add_tokens([names[stop]], special_tokens=True)
        tokenizer.chat_template = "{% for turn in messages %}{{ turn.content }} " + names[stop] + "\n{% endfor %}"
    tokenizer.save_pretrained(copy)
    run = race(copy, raw=True, draft_length=16)
    assert written(run) == free[: stop + 1]
    assert run.plain.stop_reason == run.speculative.stop_reason == "end_of_text"


def test_a_template_that_ends_a_turn_with_ordinary_text_names_no_end(copy):
    (copy / "chat_template.jinja").write_text("{% for turn in messages %}{{ turn.content }}#<s>{% endfor %}")
    assert not tiny.model(str(copy)).end_ids


def test_a_template_in_chat_template_json_is_used_and_a_change_to_it_is_a_new_revision(copy):
    before = tiny.model(str(copy)).revision
    (copy / "chat_template.json").write_text(json.dumps({"chat_template": "Q: {{ messages[0].content }}\nA:"}))
    assert written(race(copy)) == tiny.generate(tiny.folder(), f"Q: {tiny.PROMPT}\nA:")
    assert before and tiny.model(str(copy)).revision not in ("", before)
    (copy / "chat_template.json").write_text("{")
    with pytest.raises(SpecvizError, match="Cannot load the tokenizer"):
        race(copy)


def with_longrope(kind):
    factors = {"short_factor": [1.0] * 8, "long_factor": [float(2 + index) for index in range(8)]}
    rope = {"rope_type": "longrope", "rope_theta": 100.0, "original_max_position_embeddings": 28, **factors}
    more = {"original_max_position_embeddings": 28} if kind == "phi3" else {"head_dim": 16}
    return shrunk.network(kind, rope_parameters=rope, **more)


@pytest.mark.parametrize("kind", ["phi3", "llama"])
def test_longrope_across_its_boundary_gives_the_tokens_of_uncached_passes(kind):
    network, prompt = with_longrope(kind), torch.tensor([tiny.tokenizer().encode(tiny.PROMPT)])
    expected = network.generate(prompt, max_new_tokens=24, do_sample=False, use_cache=False)[0, -24:].tolist()
    target, draft = shrunk.saved(network), shrunk.saved(shrunk.blur(network))
    for length in (3, 16):
        assert written(race(target, draft=draft, draft_length=length)) == expected
    assert race(target, draft_length=5).summary()["speculative"]["alpha"] == 1


@torch.inference_mode()
def test_longrope_in_a_pass_that_crosses_the_boundary_and_after_a_rollback_over_it():
    network, text = with_longrope("phi3"), list(range(40, 80))
    runner = Runner(tiny.model(shrunk.saved(network)), 64)
    for known, guesses in [(25, 6), (26, 1), (28, 0), (28, 1), (29, 4), (27, 9), (40, 0)]:
        logits = runner.logits(text[:known], torch.tensor(text[known : known + guesses]) if guesses else None)
        for row, end in zip(logits, range(known, known + guesses + 1), strict=True):
            torch.testing.assert_close(row, network(torch.tensor([text[:end]])).logits[0, -1], atol=1e-3, rtol=1e-3)


@torch.inference_mode()
def test_dynamic_ntk_stretches_the_context_with_the_same_angles_in_every_lane(tmp_path):
    folder = shutil.copytree(tiny.folder(max_position_embeddings=32), tmp_path / "model")
    edit(folder / "config.json", rope_scaling={"rope_type": "dynamic", "factor": 4.0})
    # The same weights with a fixed base: the original, and the one that dynamic NTK reaches at 128 tokens.
    fixed = {"rope_type": "default", "rope_theta": 10_000 * (4 * 4 - 3) ** (16 / 14)}
    load = functools.partial(AutoModelForCausalLM.from_pretrained, tiny.folder(max_position_embeddings=32))
    short, long = load(), load(rope_parameters=fixed)
    for prompt in ((tiny.PROMPT * 3)[:48], tiny.PROMPT):
        ids = tiny.tokenizer().encode(prompt)
        for _ in range(24):
            ids.append(int((long if len(ids) > 32 else short)(torch.tensor([ids])).logits[0, -1].argmax()))
        assert written(race(folder, prompt=prompt, draft_length=5)) == ids[-24:]
    with pytest.raises(SpecvizError, match="128"):
        race(folder, prompt="x" * 128)


@pytest.mark.parametrize("original", [{"original_max_position_embeddings": 32}, {}])
def test_yarn_stretches_the_context(tmp_path, original):
    folder = shutil.copytree(tiny.folder(max_position_embeddings=32), tmp_path / "model")
    edit(folder / "config.json", rope_scaling={"rope_type": "yarn", "factor": 4.0, **original})
    prompt = (tiny.PROMPT * 3)[:48]
    assert written(race(folder, prompt=prompt)) == tiny.generate(folder, prompt)
    with pytest.raises(SpecvizError, match="128"):
        race(folder, prompt="x" * 128)


@pytest.mark.parametrize(
    ("kind", "alone", "path"),
    [
        ("mistral3", "MistralForCausalLM", "Llama forward"),
        ("gemma3", "Gemma3ForCausalLM", "ordinary forward"),
        ("qwen3_vl", "Qwen3VLForConditionalGeneration", "ordinary forward"),
    ],
)
def test_the_text_model_in_a_multimodal_wrapper(kind, alone, path):
    whole = shrunk.network(kind, AutoModelForImageTextToText)
    folder, prompt = shrunk.saved(whole), torch.tensor([tiny.tokenizer().encode(tiny.PROMPT)])
    run = race(folder, draft_length=4, draft_quantization="int8")
    assert written(run) == whole.generate(prompt, max_new_tokens=24, do_sample=False)[0, -24:].tolist()
    assert type(tiny.model(folder).network).__name__ == alone and run.setup.target_path.endswith(path)
    assert run.setup.draft_path.startswith("int8") and run.summary()["speculative"]["accepted"]


def test_a_wrapper_whose_head_is_its_embeddings():
    whole = shrunk.network("gemma3", AutoModelForImageTextToText, tie_word_embeddings=True)
    folder, ids = shrunk.saved(whole), torch.arange(9)
    with torch.inference_mode():
        logits = tiny.model(folder).path.open(9).forward(ids, 0, 9)
    expected = AutoModelForCausalLM.from_pretrained(folder)(ids[None]).logits[0]
    torch.testing.assert_close(logits, expected.detach(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("with_config", [False, True])
@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (["adapter_config.json", "adapter_model.safetensors"], r"is a LoRA adapter.*Merge it"),
        (["model-Q4_K_M.gguf"], r"GGUF.*Serve it.*Your server tab"),
    ],
)
def test_a_folder_in_another_format_says_what_to_do(tmp_path, files, advice, with_config):
    for file in files:
        (tmp_path / file).write_text("{}")
    if with_config:
        shutil.copy(f"{tiny.folder()}/config.json", tmp_path)
    with pytest.raises(SpecvizError, match=advice):
        race(tmp_path)


@pytest.mark.parametrize("name", ["{folder}/model.GGUF", "some/Model-GGUF/model.gguf", "some/Model-GGUF:Q4_K_M"])
def test_a_gguf_file_says_what_to_do(tmp_path, name):
    (tmp_path / "model.GGUF").write_bytes(b"GGUF")
    with pytest.raises(SpecvizError, match=r"GGUF format.*Your server tab"):
        race(tiny.folder(), draft=name.format(folder=tmp_path))


def test_a_whole_model_with_a_gguf_copy_beside_it_loads(copy):
    (copy / "model.gguf").write_bytes(b"GGUF")
    assert written(race(copy)) == tiny.generate(tiny.folder())
