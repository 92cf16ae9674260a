"""The manual and the source, as the first screen links to them."""

import re
import subprocess

import pytest
from places import ROOT
from starlette.applications import Starlette
from starlette.testclient import TestClient

from specviz.ui.server import links


def test_every_page_of_the_manual_opens_and_its_links_lead_somewhere():
    client = TestClient(Starlette(routes=[links.ROUTE]))
    pages = {file.name: client.get(f"/specviz/manual/{file.name}").text for file in (ROOT / "docs").glob("*.md")}
    assert dict(links.links())["Manual"].endswith("/using.md") and "<table>" in pages["using.md"]
    for name, text in pages.items():
        for page, heading in re.findall(r'href="([\w-]+\.md)?(?:#([^"]+))?"', text):
            assert f'id="{heading}"' in pages[page or name] if heading else page in pages, (name, page, heading)
        files = re.findall(r'<a href="(?!https://)([^"#]+)', text)
        assert set(files) <= set(pages), name
    assert client.get("/specviz/manual/..%2Fpyproject.toml").status_code == 404


@pytest.mark.parametrize(
    ("remote", "source"),
    [
        ("https://me:token@github.com/org/specviz.git", "https://github.com/org/specviz"),
        ("git@gitlab.com:org/specviz.git", "https://gitlab.com/org/specviz"),
        ("https://git.inside.example/org/specviz", None),
        ("/srv/specviz", None),
    ],
)
def test_the_source_is_a_public_forge_or_the_space_and_never_a_token(tmp_path, monkeypatch, remote, source):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    subprocess.run(["git", "-C", tmp_path, "remote", "add", "origin", remote], check=True)
    monkeypatch.setattr(links, "ROOT", tmp_path)
    manual = ("Manual", "specviz/manual/using.md")
    assert links.links() == [manual, *([("Source", source)] if source else [])]
    monkeypatch.setenv("SPACE_ID", "me/demo")
    assert links.links() == [manual, ("Source", "https://huggingface.co/spaces/me/demo/tree/main")]
