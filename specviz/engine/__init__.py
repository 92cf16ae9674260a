"""The only code that imports torch, transformers or bitsandbytes. It emits `specviz.events` and needs no Gradio."""
