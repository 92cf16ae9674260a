import io
import sys

from specviz.cli import main
from specviz.recordings import recorded


def test_output_that_is_redirected_under_a_code_page_is_whole(monkeypatch):
    out, err = (io.TextIOWrapper(io.BytesIO(), "cp437", write_through=True) for _ in range(2))
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    assert main(["replay", str(recorded.FOLDER / "edit.json")]) == 0 and "×" in out.buffer.getvalue().decode()
    assert main(["prompts", "Łódź"]) == 2 and "Łódź" in err.buffer.getvalue().decode()
