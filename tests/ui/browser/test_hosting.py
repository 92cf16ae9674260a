"""The page where notebooks and companies put it: under a path, behind a proxy, or on a card that torch cannot use."""

import contextlib
import json
import socket
from types import SimpleNamespace
from unittest import mock

import httpx
import pytest
import served
import sight
import standin
import tiny
from places import ROOT

from specviz.cli import main, parser
from specviz.host import gpu
from specviz.ui.server import limits


@pytest.fixture(scope="module")
def demo():
    """The browser sees only a proxy, which strips /demo."""
    with contextlib.ExitStack() as stack:
        with mock.patch.object(gpu, "find", lambda index: gpu.Gpu(problem="The <T4> is not used.")):
            app = stack.enter_context(served.app(GRADIO_ROOT_PATH="/demo"))

        def forward(method, path, body):
            if not path.startswith("/demo/"):
                return 404, {}
            headers = {"Content-Type": "application/json", "Host": address.removeprefix("http://")}
            reply = httpx.request(method, app.local_url + path[6:], content=body, headers=headers, timeout=120)
            return reply.status_code, reply.content, {"Content-Type": reply.headers.get("content-type", "")}

        address = stack.enter_context(standin.serving(forward))
        yield SimpleNamespace(local_url=f"{address}/demo/")


@pytest.mark.long
def test_under_a_stripped_prefix_the_page_is_styled_races_and_says_why_no_gpu_is_used(visit):
    page = visit()
    sight.expect_to_read(page.locator(".sv-notice"), "The <T4> is not used.")
    assert page.evaluate("getComputedStyle(document.body).getPropertyValue('--sv-ink')")
    page.get_by_role("button", name="Race", exact=True).click()
    page.wait_for_selector("#sv-race [data-state=done]")
    assert page.locator("[data-lane=speculative] [data-outcome]:visible").count()
    assert page.request.get(page.url.partition("?")[0] + "specviz/%2e%2e%2fapp.py").status == 404


@pytest.mark.parametrize(("name", "scheme"), [("http_proxy", "http"), ("ALL_PROXY", "socks5")])
def test_it_starts_whatever_proxy_the_environment_names(name, scheme):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"{scheme}://127.0.0.1:{closed.getsockname()[1]}"
    with served.app(**{name: address}, no_proxy="", NO_PROXY="") as app:
        assert httpx.get(app.local_url, trust_env=False).is_success


def test_a_proxy_that_no_client_could_use_is_named(monkeypatch, capsys):
    monkeypatch.setenv("all_proxy", "socks://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    assert main(["serve", "--target", tiny.folder()]) == 2
    assert "all_proxy begins with socks://" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [["--share"], []])
def test_only_share_makes_a_link_and_it_has_the_public_limits(monkeypatch, capsys, flags):
    def serve(app):
        seen.append((app.service.own_limits, len(app.service.targets) == 1))
        app.close(verbose=False)

    seen = []
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")  # where Gradio would share unasked
    monkeypatch.setattr("gradio.networking.setup_tunnel", lambda **details: "https://stand-in.example")
    monkeypatch.setattr("gradio.Blocks.block_thread", serve)
    assert main(["serve", "--target", tiny.folder(), *flags]) == 0
    assert seen == [(limits.PUBLIC, True) if flags else (limits.LOCAL, False)]
    assert ("https://stand-in.example" in capsys.readouterr().out) == bool(flags)


def test_the_notebook_runs_a_command_that_exists():
    last = "".join(json.loads((ROOT / "assets" / "colab.ipynb").read_bytes())["cells"][-1]["source"])
    assert parser().parse_args(last.partition("specviz ")[2].split()).share
