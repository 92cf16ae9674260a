"""Where a serving engine cannot load a trained head, or runs it otherwise than it was measured.

A comparison saves the keys that apply to each head, since its commands are printed without the head's config.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from specviz.drafters.spec import Serving


class Quirk(NamedTuple):
    engine: str
    loads: bool
    note: str


NO_CLASS = "It cannot load this head, because it does not know the class that the config names in `architectures`."
QUIRKS = {
    "vllm_class": Quirk("vLLM", False, NO_CLASS),
    "vllm_taps": Quirk(
        "vLLM",
        True,
        "It ignores layers that are named only in `eagle_config`, so it would give this head other hidden states than "
        "were measured. Serve a copy whose config.json also has `eagle_aux_hidden_state_layer_ids` at the top level, "
        "with 1 added to each id.",
    ),
    "vllm_causal": Quirk(
        "vLLM",
        True,
        "It makes some of this head's layers causal, though they were trained and measured as bidirectional, so its "
        "acceptance will differ.",
    ),
    "sglang_class": Quirk("SGLang", False, NO_CLASS),
    "sglang_layout": Quirk("SGLang", False, "It cannot load this head, which is saved in speculators' format."),
    "sglang_taps": Quirk(
        "SGLang",
        True,
        "It reads layers only from `eagle_config`, so it would give this head other hidden states than were measured. "
        "Serve a copy whose config.json has `eagle_aux_hidden_state_layer_ids` there, with 1 taken from each id.",
    ),
    "sglang_unread": Quirk(
        "SGLang",
        True,
        "It ignores a setting that this head depends on (`causal`, `use_swa`, `sliding_window_non_causal`, "
        "`sample_from_anchor` or `norm_before_residual`), so its acceptance will differ.",
    ),
}
NOT_SAVED = Quirk(
    "SGLang",
    True,
    "This comparison does not say how the head is laid out. SGLang cannot load an EAGLE-3 or DFlash head in "
    "speculators' format, or one whose class is `LlamaForCausalLM`.",
)


def with_quirks(serving: Serving, keys: Sequence[str] | None) -> Serving:
    """Adds each quirk's note. An engine that cannot load the head gets that reason alone, and no command."""
    quirks = [NOT_SAVED] if keys is None else [quirk for key, quirk in QUIRKS.items() if key in keys]
    notes = dict(serving.notes)
    for quirk in quirks:
        notes[quirk.engine] = f"{notes.get(quirk.engine, '')} {quirk.note}".lstrip()
    refusals = {quirk.engine: quirk.note for quirk in quirks if not quirk.loads}
    vllm, sglang = None if "vLLM" in refusals else serving.vllm, None if "SGLang" in refusals else serving.sglang
    return replace(serving, vllm=vllm, sglang=sglang, notes=notes | refusals)
