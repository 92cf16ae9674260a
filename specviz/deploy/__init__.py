"""`specviz deploy`: create or update a Hugging Face Space from this package, and wait until it runs."""

import re
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError

from specviz import drafters
from specviz.deploy.contents import space_files, write_space
from specviz.errors import SpecvizError, first_line, quoted
from specviz.host import files
from specviz.record.events import Progress, Work
from specviz.version import __version__

ZERO_GPU = "zero-a10g"
UNDER_WAY = ("BUILDING", "RUNNING_BUILDING", "APP_STARTING", "RUNNING_APP_STARTING")
POLL_SECONDS = 2
NOTICE_SECONDS = 30  # the time allowed for the Hub to notice a commit; until then it reports the previous build
TIMEOUT_SECONDS = 3600
LOG_LINES = 60
STATIC_PAGES = [f"results/{kind}-*.html" for kind in ("run", "comparison", "measurement")]

_PART = r"\w[\w.-]{0,95}"


@dataclass(frozen=True)
class Space:
    name: str
    hardware: str | None  # None keeps an existing Space's hardware, and gives a new Space ZeroGPU
    target: str | None
    drafts: list[str]
    static: Sequence[str] = ()  # saved results to publish, in place of the app
    private: bool = False  # False does not make an existing private Space public

    def __post_init__(self) -> None:
        if not re.fullmatch(f"{_PART}/{_PART}", self.name, re.ASCII) or re.search(r"--|\.\.|[.-]$", self.name):
            raise SpecvizError(f"A Space is named OWNER/NAME, not {quoted(self.name)}.")
        if self.static and (self.hardware or self.target or self.drafts):
            raise SpecvizError("A static Space runs no model, so --hardware, --target and --draft do not apply.")
        known = [hardware.value for hardware in hub.SpaceHardware]
        if self.hardware not in (None, *known):
            raise SpecvizError(f"There is no hardware {quoted(self.hardware)}. There is: {', '.join(known)}.")
        models = [self.target, *(drafters.named(name).model for name in self.drafts)]
        for model in (model for model in models if model is not None):
            if not re.fullmatch(f"({_PART}/)?{_PART}", model, re.ASCII) or (Path(model) / "config.json").exists():
                raise SpecvizError(f"A Space loads models from the Hub, and {quoted(model)} is not a Hub id.")

    @property
    def sdk(self) -> str:
        return "static" if self.static else "gradio"

    def contents(self) -> dict[str, bytes]:
        if not self.static:
            return {path: source.read_bytes() for path, source in space_files().items()}
        from specviz.deploy.static_site import site_files  # imported late, as it loads the analysis package

        return site_files(self.static)

    @property
    def variables(self) -> dict[str, str]:
        chosen = {"SPECVIZ_TARGET": self.target, "SPECVIZ_DRAFTS": ",".join(self.drafts)}
        return {name: value for name, value in chosen.items() if value}


def dry_run(space: Space, folder: str) -> str:
    files.check_named(folder)
    contents = space.contents()
    write_space(Path(folder), contents)
    lines = [
        f"Wrote the {len(contents)} files of {space.name} to {folder}.",
        f"Hardware: {'none, as it is static' if space.static else space.hardware or ZERO_GPU}",
        *(f"Variable: {name}={value}" for name, value in space.variables.items()),
    ]
    return "\n".join([*lines, "Visibility: private"] if space.private else lines)


def deploy(space: Space) -> Work[str]:
    """Uploads the Space, waits until it runs, and returns its URL."""
    contents = space.contents()
    if not hub.get_token():
        raise SpecvizError("No Hugging Face token was found. Run `hf auth login`, or set HF_TOKEN to a write token.")
    api = hub.HfApi()
    try:
        yield Progress(f"Uploading to {space.name}")
        commit = _upload(api, space, contents)
        stage, reason = ("RUNNING", "") if space.static else (yield from _wait(api, space.name, commit))
    except HfHubHTTPError as error:
        raise _explain(space, error) from None
    except SpecvizError:
        raise
    except Exception as error:  # the type depends on the client's HTTP library
        raise SpecvizError(f"Cannot reach the Hub: no network, or it is not answering ({first_line(error)}).") from None
    address = f"{api.endpoint}/spaces/{space.name}"
    if stage == "RUNNING":
        return address
    details = f"\n{reason}{_log(api, space.name, stage)}".rstrip()
    raise SpecvizError(f"The Space is not running ({stage}): {address}{details}")


def _upload(api: hub.HfApi, space: Space, contents: dict[str, bytes]) -> str:
    hardware = None if space.static else hub.SpaceHardware(space.hardware or ZERO_GPU)
    if not api.repo_exists(space.name, repo_type="space"):
        options: dict[str, Any] = {"space_sdk": space.sdk, "space_hardware": hardware, "private": space.private or None}
        api.create_repo(space.name, repo_type="space", **options)
    else:
        if (sdk := api.space_info(space.name).sdk) not in (None, space.sdk):
            raise SpecvizError(f"{space.name} is a {sdk} Space, and this would replace it. Choose another name.")
        if space.private:  # before anything is uploaded
            api.update_repo_settings(space.name, repo_type="space", private=True)
        if space.hardware and hardware:
            api.request_space_hardware(space.name, hardware)
    for name, value in space.variables.items():
        api.add_space_variable(space.name, name, value)
    with tempfile.TemporaryDirectory() as folder:
        write_space(Path(folder), contents)
        return api.upload_folder(
            repo_id=space.name,
            repo_type="space",
            folder_path=folder,
            # Deletes only what an earlier deployment uploaded, and none of the owner's own files.
            delete_patterns=STATIC_PAGES if space.static else "specviz/*",
            commit_message=f"Deploy specviz {__version__}",
        ).oid


def _wait(api: hub.HfApi, name: str, commit: str) -> Work[tuple[str, str]]:
    started, noticed = time.monotonic(), False
    while (waited := time.monotonic() - started) < TIMEOUT_SECONDS:
        runtime = api.get_space_runtime(name)
        stage = str(getattr(runtime.stage, "value", runtime.stage))
        if stage not in UNDER_WAY and (noticed or runtime.raw.get("sha") == commit or waited > NOTICE_SECONDS):
            return stage, str(runtime.raw.get("errorMessage") or "")
        noticed = noticed or stage in UNDER_WAY
        yield Progress("Building the Space", None, f": {stage.lower().replace('_', ' ')}, {waited:.0f} s", lasting=True)
        time.sleep(POLL_SECONDS)
    return "still building after an hour", ""


def _log(api: hub.HfApi, name: str, stage: str) -> str:
    if stage not in ("BUILD_ERROR", "RUNTIME_ERROR"):
        return ""
    try:
        lines = deque(api.fetch_space_logs(name, build=stage == "BUILD_ERROR"), maxlen=LOG_LINES)
    except Exception as error:
        return f"\nIts log could not be fetched ({first_line(error)})."
    return "\nThe end of its log:\n" + "\n".join(line.rstrip() for line in lines)


def _explain(space: Space, error: HfHubHTTPError) -> SpecvizError:
    status, said = error.response.status_code, error.server_message or first_line(error)
    cause = {
        401: "The Hub refused the token. Run `hf auth login` again",
        402: "The account's plan does not cover this hardware",
        403: f"The token has no permission to write to {space.name}",
    }.get(status, "The Hub refused the request")
    return SpecvizError(f"{cause} (HTTP {status}: {said}).")
