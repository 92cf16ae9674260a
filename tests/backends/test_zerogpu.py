"""The app under the real `spaces` wrapper, on a virtual card, against a stand-in for ZeroGPU's scheduler."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import gradio_client
import httpx
import on_gpu
import pytest
import served
import standin
import tiny
from gradio_client.exceptions import AppError
from places import ROOT
from playwright.sync_api import expect, sync_playwright

from specviz.record.comparison import FORMAT

pytestmark = [
    pytest.mark.long,
    pytest.mark.skipif(sys.platform != "linux", reason="the wrapper forks, and reads /proc"),
]
TOKEN = "e30.e30.visitor"
# What the Hub does for a page in its frame.
HUB = """window.supports_zerogpu_headers = true;
let issued = 0;
window.postMessage = (asked, origin, [port]) => port.postMessage({ "x-ip-token": `e30.e30.${++issued}` });"""


class Space:
    """Its scheduler counts a visitor's runs and seconds, and can let a token expire after one use."""

    def __init__(self):
        self.new_day()

    def new_day(self, seconds=10_000, runs=100, tokens_expire=False):
        self.calls, self.granted = [], []
        self.seconds, self.runs, self.tokens_expire = seconds, runs, tokens_expire

    def answer(self, method, path, body):
        route = urlsplit(path)
        query = dict(parse_qsl(route.query))
        self.calls.append((route.path, query))
        if route.path == "/schedule":
            if self.tokens_expire and query["token"] in [each["token"] for each in self.granted]:
                return 401, {}
            if len(self.granted) >= self.runs:
                return 429, {"left": self.seconds, "wait": 0}
            if int(query["durationSeconds"]) > self.seconds:
                return 429, {"left": self.seconds, "wait": 3600}
            self.granted.append(query)
        return 200, {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "allowed"}

    def compare(self, **values):
        """The job's last update."""
        event = next(event for event in self.client.config["dependencies"] if event["api_name"] == "job")
        call = {"session_hash": "page", "fn_index": event["id"], "data": ["compare", values]}
        httpx.post(f"{self.url}gradio_api/queue/join", json=call, headers={"X-IP-Token": TOKEN})
        lines = httpx.get(f"{self.url}gradio_api/queue/data?session_hash=page", timeout=120).text.split("\n\n")
        return json.loads(next(line for line in lines if "process_completed" in line)[5:])["output"]["data"][0]

    def asked(self, route):
        return [query for path, query in self.calls if path == route]

    def race(self, prompt=tiny.PROMPT, **options):
        return self.client.predict(prompt, **{"max_new_tokens": 24, **options}, api_name="/race")


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    yield from started(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def slow_space(tmp_path_factory):
    """On which a few tokens fill a lease."""
    yield from started(tmp_path_factory.mktemp("home"), tokens_per_second=5)


def started(home, **preset):
    space = Space()
    (home / "cgroup").write_text("1:devices:/stand-in\n")
    with standin.serving(space.answer) as scheduler:
        environment = os.environ | {
            "HOME": str(home),
            "HF_HOME": str(home),
            "SPACE_ID": "someone/specviz",
            "SPACES_ZERO_GPU": "true",
            "SPACES_ZERO_DEVICE_API_URL": scheduler,
            "ZEROGPU_PROC_SELF_CGROUP_PATH": str(home / "cgroup"),
            "GRADIO_SERVER_NAME": "127.0.0.1",
            "SPECVIZ_PRESETS": on_gpu.tiny_presets(home, **preset),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "TRITON_HOME": str(Path.home()),  # for the kernels that other tests have compiled
        }
        script = Path(__file__).with_name("zerogpu_space.py")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, script], cwd=ROOT, env=environment, **pipes) as server:
            space.url, space.pid = server.stdout.readline().split()
            space.client = gradio_client.Client(space.url, verbose=False, headers={"X-IP-Token": TOKEN})
            yield space


def test_a_race_is_one_short_call_in_a_forked_worker_on_the_visitors_quota(space):
    assert space.asked("/startup-report")
    summary = space.race()
    assert summary["identical"] and summary["speculative"]["accepted"]
    assert space.asked("/allow")[0]["pid"] != space.pid
    space.race(max_new_tokens=128, temperature=0.7)
    cold, warm = space.asked("/schedule")
    assert cold["token"] == "e30.e30.visitor"
    assert int(cold["durationSeconds"]) <= 120 and int(warm["durationSeconds"]) <= 30


def test_a_message_from_the_worker_arrives_whole(space):
    with pytest.raises(AppError, match="The prompt is too long: 6,007 tokens"):  # with its template
        space.race("é" * 3000)
    assert space.race()["identical"]


def test_stopping_gives_the_gpu_back(space):
    job = space.client.submit(tiny.PROMPT, max_new_tokens=512, api_name="/race")
    served.wait_for(lambda: any(job.outputs()))
    job.cancel()
    assert space.race()["identical"]
    assert len(space.asked("/release")) == len(space.asked("/schedule"))


def test_the_default_comparison_has_every_draft_and_is_one_call_on_an_anonymous_quota(space):
    space.new_day(seconds=120, runs=1)
    view = space.compare()["view"]
    comparison, rows = served.joined(view), json.loads(view["figures"])["slices"][0]["rows"]
    assert comparison.finished and len(space.asked("/schedule")) == 1
    assert [row["error"] for row in rows] == [None] * 4 and {"lookup", "suffix"} < {row["draft"] for row in rows}
    assert comparison.setup.target_path == on_gpu.KERNEL
    assert [each.path for each in comparison.candidates[:2]] == [on_gpu.DENSE] * 2
    assert sum(row["raced"] for row in rows) == 2


def test_with_less_quota_than_it_would_like_a_comparison_takes_what_is_left(space):
    space.new_day(seconds=50, runs=1)
    assert space.compare(max_new_tokens=32)["status"]["state"] == "done"
    refused, granted = (int(call["durationSeconds"]) for call in space.asked("/schedule"))
    assert refused > 50 >= granted > 45


LONG = {"prompts": {"text": "\n".join("abcdefgh")}, "max_new_tokens": 16, "confirm": 3}


def test_a_comparison_that_runs_out_of_calls_says_so_and_keeps_what_it_has(slow_space):
    space = slow_space
    space.new_day(seconds=120, runs=1)  # enough for a first call, which also compiles
    last = space.compare(**LONG)
    assert "runs limit" in last["status"]["text"] and not last["status"]["expired"]
    assert json.loads(last["view"]["figures"])["slices"][0]["prompts"] > 1


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(60_000)
        page.add_init_script(HUB)
        yield page


def test_the_page_finishes_a_long_comparison_in_two_calls_though_its_token_expires(slow_space, page):
    space = slow_space
    space.new_day(runs=2, tokens_expire=True)
    page.goto(f"{space.url}?tab=compare")
    page.get_by_label("Or paste your own").fill(LONG["prompts"]["text"])
    page.get_by_role("button", name="More settings").click()
    page.get_by_role("spinbutton", name="New tokens").fill("16")
    page.get_by_role("spinbutton", name="Leaders to race").fill("3")
    page.get_by_role("button", name="Compare", exact=True).click()
    page.wait_for_selector("#sv-compare [data-state=done], #sv-compare [data-state=error]")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("[data-draft]:visible", has_text="Raced")).to_have_count(3)
    assert [call["token"][-1] for call in space.asked("/schedule")] == ["1", "1", "2"]
    page.get_by_role("button", name="Save or open").click()
    with page.expect_download() as saving:
        page.get_by_role("button", name="Download", exact=True).click()
    saved = FORMAT.load(saving.value.path())
    assert saved.finished and (len(saved.answers), len(saved.scores), len(saved.results)) == (8, 32, 32)


def test_with_no_quota_left_it_says_so_and_the_recordings_still_play(space, page):
    space.new_day(seconds=3)
    with pytest.raises(AppError, match=r"exceeded your ZeroGPU quota.*3s left.*Hugging Face token.*recordings"):
        space.race()
    page.goto(space.url)
    page.wait_for_selector("[data-verdict]")
    page.get_by_role("button", name="Race", exact=True).click()
    told = page.get_by_role("alert").inner_text()
    assert "3s left" in told and "token" not in told  # which the page could not take
    space.new_day()
    assert space.race()["identical"]
