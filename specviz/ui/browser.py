"""Mounts the page's JavaScript modules."""

from typing import Any

import gradio as gr

STATIC_ROUTE = "specviz"
# Gradio's templates insert HTML and evaluate expressions, so user and model text must never be put in one.
BLANK = '<div class="sv"></div>'


def imported(script: str) -> str:
    """A JavaScript expression for the module at that path under static/js."""
    return f'await import(new URL("{STATIC_ROUTE}/js/{script}", document.baseURI))'


def mount(script: str, **options: Any) -> gr.HTML:
    """A component drawn by `script`'s `mount(root, host)`. The script fires `input` to set its tab's form values."""
    return gr.HTML(
        html_template=BLANK,
        js_on_load=f"""(async () => {{
            const {{ connect }} = {imported("page/host.js")};
            connect("{script}", element.querySelector(".sv"), () => trigger("input"));
        }})();""",
        apply_default_css=False,
        **options,
    )
