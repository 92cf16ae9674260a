"""A run or a comparison as one HTML file that holds the whole player and asks nothing of any host."""

import base64
import functools
import importlib.util
import json
import re
from pathlib import Path

from specviz import files
from specviz.compare.comparison import Comparison
from specviz.run import Run
from specviz.ui import views

STATIC = Path(__file__).with_name("static")
SLOT = '"the view goes here"'  # the page's own export button fills it too
POLICY = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data: blob:"


def plotly_script() -> Path:
    package = importlib.util.find_spec("plotly")
    assert package and package.origin, "plotly is a dependency"
    return Path(package.origin).with_name("package_data") / "plotly.min.js"


def run_page(run: Run) -> str:
    return _filled({"run": views.run_view(run)})


def comparison_page(comparison: Comparison) -> str:
    return _filled({"comparison": views.ComparisonViewer(comparison).view()})


@functools.cache
def template() -> str:
    # A module at a data: address cannot import by relative path, so each goes by a name in an import map.
    modules = {
        f"specviz/{file.name}": "data:text/javascript;base64,"
        + base64.b64encode(re.sub(rb'from "\./', b'from "specviz/', file.read_bytes())).decode()
        for file in sorted(STATIC.glob("js/*.js"))
    }
    styles = "\n".join(file.read_text(encoding="utf-8") for file in sorted(STATIC.glob("css/*.css")))
    plotly = plotly_script().read_text(encoding="utf-8").replace("</script", r"<\/script")
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>specviz</title>
<link rel="icon" href="data:,">
<style>{styles}</style>
<script type="importmap">{json.dumps({"imports": modules})}</script>
</head>
<body class="sv-offline">
<script type="application/json" id="view">{SLOT}</script>
<script>{plotly}</script>
<script type="module">import "specviz/offline.js";</script>
</body>
</html>
"""


def _filled(view: views.View) -> str:
    """With no "<" left in it, no text in the view can end its script element."""
    return template().replace(SLOT, files.to_json(view).replace("<", "\\u003c"), 1)
