"""The Space's files, and the real Hub client against a stand-in."""

import base64
import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace

import huggingface_hub
import nested_static
import pytest
import standin
import tiny
import yaml
from packaging.requirements import Requirement
from places import ROOT

import specviz
from specviz import deploy
from specviz.cli import main
from specviz.deploy import contents
from specviz.recordings import recorded
from specviz.ui import export


def front_matter(folder):
    return yaml.safe_load((folder / "README.md").read_text(encoding="utf-8").split("---\n")[1])


def test_the_repository_and_the_template_are_the_same_valid_space():
    card = front_matter(ROOT)
    assert card == front_matter(contents.TEMPLATE)
    assert (card["sdk"], card["python_version"], card["app_file"]) == ("gradio", "3.12", "app.py")
    assert len(card["short_description"]) <= 60
    for name in ("app.py", "requirements.txt"):
        assert (ROOT / name).read_text() == contents.space_files()[name].read_text()


def test_versions_are_in_step():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    # A Space installs these before the repository is there, so a path or an `-r` would fail to parse here too.
    pins = {pin.name: pin.specifier for pin in map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())}
    ranges = {wanted.name: wanted.specifier for wanted in map(Requirement, project["dependencies"])}
    assert pins.keys() == ranges.keys() and project["version"] == specviz.__version__
    assert all(next(iter(pins[name])).version in ranges[name] for name in pins)
    assert (pins["gradio"], pins["torch"]) == (f"=={front_matter(ROOT)['sdk_version']}", "==2.13.0")


def listing(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.long
def test_a_dry_run_is_a_working_app_with_no_secret_in_it(tmp_path, monkeypatch):
    package = shutil.copytree(contents.PACKAGE, tmp_path / "package")
    for secret in (".env", "token", "ui/.venv/site.py", "recordings/.token.json"):
        (package / secret).parent.mkdir(exist_ok=True)
        (package / secret).write_text("hf_secret")
    monkeypatch.setattr(contents, "PACKAGE", package)
    monkeypatch.setattr(huggingface_hub, "HfApi", None)
    assert main(["deploy", "me/demo", "--dry-run", str(tmp_path / "space")]) == 0
    assert not any(b"hf_secret" in data for data in listing(tmp_path / "space").values())
    assert main(["deploy", "me/demo", "--dry-run", str(tmp_path / "space")]) == 2
    code = (
        "import app, gradio_client, os, specviz; assert specviz.__file__.startswith(os.getcwd());"
        "from specviz.recordings import recorded; from specviz.ui import export;"
        "export.page(recorded.comparison());"
        "url = app.demo.launch(prevent_thread_lock=True, quiet=True)[1];"
        "assert gradio_client.Client(url).predict('a', max_new_tokens=3, api_name='/race')['identical']"
    )
    variables = {"SPECVIZ_TARGET": tiny.folder(), "SPECVIZ_DRAFTS": tiny.pair()["draft"]}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "space", env=os.environ | variables, check=True)


def test_the_space_holds_every_file_that_runs_there_wherever_it_lies(tmp_path, monkeypatch):
    package = shutil.copytree(contents.PACKAGE, tmp_path / "package", ignore=shutil.ignore_patterns("__pycache__"))
    nested_static.plant(package / "ui" / "static")
    (package / "far" / "away").mkdir(parents=True)
    for name in ("presets.toml", "suites.toml"):
        next(package.rglob(name)).rename(package / "far" / "away" / name)
    monkeypatch.setattr(contents, "PACKAGE", package)
    assert main(["deploy", "me/demo", "--dry-run", str(tmp_path / "space")]) == 0
    needed = {path: data for path, data in listing(package).items() if not path.startswith(contents.NOT_RUN_THERE)}
    assert listing(tmp_path / "space" / "specviz") == needed
    assert nested_static.broken_imports(tmp_path / "space" / "specviz" / "ui" / "static") == []


class Hub:
    def __init__(self):
        self.files, self.calls, self.refusal = None, {}, None
        self.sdk = "gradio"
        self.stages = ["BUILDING", "APP_STARTING", "RUNNING"]

    def answer(self, method, path, body):
        route = path.partition("?")[0].removeprefix("/api/").removeprefix("spaces/me/demo")
        if method == "POST" and self.refusal and route != "validate-yaml":
            return self.refusal, {"error": "Not for you"}
        if route in ("repos/create", "/hardware", "/variables", "/settings"):
            assert route != "/settings" or not self.files, "it is made private before anything is uploaded"
            self.calls.setdefault(route, []).append(json.loads(body))
            self.files = self.files or {}
            return 200, {"url": f"{self.address}/spaces/me/demo", "stage": "BUILDING"} if route != "/variables" else {}
        if self.files is None:
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        if route == "/tree/main":
            return 200, [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in self.files]
        if route == "/preupload/main":
            return 200, {
                "files": [{**f, "uploadMode": "regular", "shouldIgnore": False} for f in json.loads(body)["files"]]
            }
        if route == "/commit/main":
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    self.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del self.files[line["value"]["path"]]
            return 200, {"commitUrl": f"{self.address}/spaces/me/demo/commit/{'c' * 40}", "commitOid": "c" * 40}
        if route == "/runtime":
            return 200, {"stage": self.stages.pop(0)}
        if route.startswith("/logs/"):
            return 200, b'data: {"data": "the %s log says no"}\n\n' % route[6:].encode()
        return 200, {"id": "me/demo", "sdk": self.sdk}


@pytest.fixture(params=["xet", "no xet"])
def hub(request, monkeypatch, tmp_path):
    """The client uploads by another route when hf_xet is there."""
    hub = Hub()
    monkeypatch.setattr(deploy, "POLL_SECONDS", 0)
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    monkeypatch.delenv("HUGGING_FACE_HUB_TOKEN", raising=False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", request.param != "xet")
    with standin.serving(hub.answer) as hub.address:
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.address)
        yield hub


@pytest.mark.parametrize("flag", ["--dry-run", "--target", "--draft", "--hardware"])
def test_an_empty_value_deploys_nothing(monkeypatch, tmp_path, flag):
    monkeypatch.setattr("specviz.deploy.deploy", lambda space: pytest.fail("it deployed"))
    monkeypatch.chdir(tmp_path)
    assert main(["deploy", "me/demo", flag, ""]) == 2 and not list(tmp_path.iterdir())


def test_a_new_space_gets_zerogpu_and_the_dry_runs_files(hub, capsys, tmp_path):
    assert main(["deploy", "me/demo", "--target", "a/big", "--draft", "a/small", "--draft", "a/tiny"]) == 0
    assert capsys.readouterr().out == f"{hub.address}/spaces/me/demo\n" and not hub.stages
    assert [(call["sdk"], call["hardware"]) for call in hub.calls["repos/create"]] == [("gradio", "zero-a10g")]
    variables = {call["key"]: call["value"] for call in hub.calls["/variables"]}
    assert variables == {"SPECVIZ_TARGET": "a/big", "SPECVIZ_DRAFTS": "a/small,a/tiny"}
    main(["deploy", "me/demo", "--dry-run", str(tmp_path / "space")])
    assert hub.files == listing(tmp_path / "space")


def test_an_update_keeps_the_owners_files_and_hardware_and_waits_for_its_own_build(hub):
    hub.files = {"notes.md": b"mine", "specviz/dropped.py": b""}
    hub.stages = ["BUILD_ERROR", "BUILDING", "RUNNING"]
    assert main(["deploy", "me/demo"]) == 0
    assert "notes.md" in hub.files and "specviz/dropped.py" not in hub.files and not hub.calls
    hub.stages = ["BUILDING", "RUNNING"]
    assert main(["deploy", "me/demo", "--hardware", "cpu-basic"]) == 0
    assert hub.calls == {"/hardware": [{"flavor": "cpu-basic"}]}


@pytest.mark.parametrize(("stage", "log"), [("BUILD_ERROR", "build"), ("RUNTIME_ERROR", "run")])
def test_a_failure_prints_its_log(hub, capsys, stage, log):
    hub.stages = ["BUILDING", stage]
    assert main(["deploy", "me/demo"]) == 2
    assert f"the {log} log says no" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "status", "cause"),
    [
        (None, 401, "refused the token"),
        (None, 402, "plan does not cover"),
        (None, 403, "no permission"),
        ({}, 403, "no permission"),
    ],
)
def test_a_refusal_names_its_cause(hub, capsys, files, status, cause):
    hub.files, hub.refusal = files, status
    assert main(["deploy", "me/demo"]) == 2
    error = capsys.readouterr().err
    assert cause in error and "hf_made_up" not in error


def test_a_draft_is_named_as_it_is_everywhere_else(tmp_path, capsys):
    drafts = ["--draft", "suffix+a/small", "--draft", "a/small@nf4", "--draft", "mtp"]
    assert main(["deploy", "me/demo", *drafts, "--dry-run", str(tmp_path)]) == 0
    assert "SPECVIZ_DRAFTS=suffix+a/small,a/small@nf4,mtp" in capsys.readouterr().out
    assert main(["deploy", "me/demo", "--draft", "suffix+./a/folder", "--dry-run", str(tmp_path / "other")]) == 2
    assert "is not a Hub id" in capsys.readouterr().err


def test_saved_results_become_a_private_static_space_that_names_no_file(hub, tmp_path):
    run = specviz.load(recorded.FOLDER / "loses.json")
    run.settings = replace(run.settings, prompt="<script>x")
    run.save(tmp_path / "secret-client.json")
    files = [str(tmp_path / "secret-client.json"), str(recorded.FOLDER / "servers-traffic.json")]
    assert main(["deploy", "me/demo", "--private", "--static", *files]) == 0
    [made] = hub.calls["repos/create"]
    assert (made["sdk"], made["visibility"], "hardware" in made) == ("static", "private", False)
    assert set(hub.files) == {"README.md", "index.html", "results/run-1.html", "results/measurement-2.html"}
    index = hub.files["index.html"].decode()
    assert (
        'href="results/run-1.html"' in index and "&lt;script&gt;x" in index and b"sdk: static" in hub.files["README.md"]
    )
    assert not any(b"secret-client" in data for data in hub.files.values())

    hub.sdk = "static"
    assert main(["deploy", "me/demo", "--static", files[0]]) == 0
    assert set(hub.files) == {"README.md", "index.html"} and hub.files["index.html"].decode() == export.page(run)


def test_private_applies_to_the_app_too_and_neither_kind_replaces_the_other(hub, capsys, tmp_path):
    hub.files = {}
    assert main(["deploy", "me/demo", "--private"]) == 0 and hub.calls == {"/settings": [{"visibility": "private"}]}
    before = dict(hub.files)
    for file, cause in [(recorded.FOLDER / "loses.json", "is a gradio Space"), (tmp_path / "absent.json", "absent")]:
        assert main(["deploy", "me/demo", "--static", str(file)]) == 2 and cause in capsys.readouterr().err
    assert hub.files == before and "docs/using.md" in before


def test_no_token(hub, capsys, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    assert main(["deploy", "me/demo"]) == 2
    assert "hf auth login" in capsys.readouterr().err and hub.files is None


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    package = shutil.copytree(ROOT / "specviz", tmp_path / "specviz", ignore=shutil.ignore_patterns("__pycache__"))
    nested_static.plant(package / "ui" / "static")
    subprocess.run([sys.executable, "-m", "build", tmp_path], check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("dist/*.whl")), tmp_path / "installed", "zip")
    command = [sys.executable, "-B", "-m", "specviz", "deploy", "me/demo", "--dry-run", tmp_path / "space"]
    subprocess.run(command, cwd=tmp_path / "installed", check=True, capture_output=True)
    assert (tmp_path / "space/docs/using.md").read_bytes() == (ROOT / "docs/using.md").read_bytes()
    shutil.copytree(ROOT / "docs", package / "manual", ignore=shutil.ignore_patterns("*.jsonl"))
    assert listing(tmp_path / "installed" / "specviz") == listing(package)
    assert nested_static.broken_imports(tmp_path / "installed" / "specviz" / "ui" / "static") == []
