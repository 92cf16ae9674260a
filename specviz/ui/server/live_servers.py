"""The Your server tab's jobs: checks a request against the limits, and streams the results."""

from collections.abc import Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any

from specviz.backends.server.address import Server
from specviz.conversation import Conversation
from specviz.errors import SpecvizError
from specviz.record import formats
from specviz.record.events import Progress, Work
from specviz.record.traffic import FORMAT, Load, Targets, Traffic, user_counts
from specviz.ui.server import prompt_choice
from specviz.ui.server.limits import Limits, uploaded
from specviz.ui.server.live_race import LiveRace
from specviz.ui.server.streaming import Update, stream
from specviz.ui.views.run import View, lane_view
from specviz.ui.views.traffic import traffic_view

if TYPE_CHECKING:
    from specviz.traffic.measure import TrafficMeasurement

PUBLIC_USERS = 16
PUBLIC_CALLS = 600
GAP_SECONDS = 0.5  # between updates: the page may share its cores with the servers that are being timed

Values = dict[str, Any]
Stream = Generator[Update, None, None]


def race(servers: list[Server], values: Values, limits: Limits) -> Stream:
    from specviz.backends.server.race import ServerBackend, request_for_servers

    if len(servers) < 2:
        raise SpecvizError("A race needs a speculating server too.")
    settings = {name: values[name] for name in ("max_new_tokens", "temperature")}
    request = request_for_servers(values["prompt"], **settings)
    limits.check_sizes(request.conversation.characters, request.decoding.max_new_tokens, limits.new_tokens)
    live = LiveRace(request)
    updates = live.updates(ServerBackend(servers[0], servers[1], str(values["hardware"])))
    return stream(_progress_only(updates), lambda: _with_provisional_steps(live))


def _progress_only(updates: Generator[Progress | None, None, None]) -> Work[None]:
    """Drops the per-step updates. A lane's final steps can arrive together, and no view should show only some."""
    with closing(updates):
        yield from filter(None, updates)


def _with_provisional_steps(live: LiveRace) -> View | None:
    """The view, plus any provisional steps of the running lane. `provisional` then names that lane."""
    if not (view := live.view()) or not (run := live.run):
        return None
    if len(run.plain.steps) + len(run.speculative.steps) == len(view["steps"]):
        return view
    name = "speculative" if run.speculative.steps else "plain"
    lane = lane_view(getattr(run, name))
    steps = [formats.to_json([name, *each]) for each in zip(lane["steps"], lane["points"], strict=True)]
    return {**view, "steps": view["steps"] + steps, "provisional": name}


def targets_in(values: Values) -> Targets:
    """The form's latency limits and hourly cost. An empty box or a zero means unset."""
    return Targets(**{name: values.get(name) or None for name in vars(Targets())})


def traffic(servers: list[Server], values: Values, choice: Any, limits: Limits) -> Stream:
    from specviz.traffic.measure import TrafficMeasurement

    settings = {name: values[name] for name in ("rounds", "max_new_tokens", "temperature", "prefix_cache")}
    load = Load(user_counts(str(values["users"])), requests=values["requests"] or None, **settings)
    _check_load(load.users[-1], load.calls(len(servers)), limits)
    asked = [prompt.conversation() for prompt in prompt_choice.chosen(choice, limits)]
    return _measured(TrafficMeasurement.of(servers, asked, load, str(values["hardware"])), asked, values, limits)


def against(servers: list[Server], values: Values, saved: Any, limits: Limits) -> Stream:
    """Measures a server against a saved measurement that the page sends back. The usual limits apply."""
    from specviz.traffic.measure import TrafficMeasurement

    earlier = FORMAT.parse(uploaded(saved, limits))
    measurement = TrafficMeasurement.against(earlier, servers, str(values["hardware"]))
    workload = measurement.workload
    _check_load(earlier.load.users[-1], len(servers) * sum(len(prompts) for _, prompts in workload.rounds), limits)
    return _measured(measurement, workload.conversations, values, limits)


def _check_load(users: int, calls: int, limits: Limits) -> None:
    if not limits.any_model and users > PUBLIC_USERS:
        raise SpecvizError(f"This page allows up to {PUBLIC_USERS} users at once, not {users}.")
    if not limits.any_model and calls > PUBLIC_CALLS:
        raise SpecvizError(
            f"That is {calls:,} requests, and this page allows {PUBLIC_CALLS:,}. Use fewer users or rounds."
        )


def _measured(measurement: "TrafficMeasurement", asked: list[Conversation], values: Values, limits: Limits) -> Stream:
    traffic = measurement.traffic
    limits.check_sizes(max(each.characters for each in asked), traffic.load.max_new_tokens, limits.compared_tokens)
    traffic.targets = targets_in(values)
    viewer = _Viewer(traffic)
    return stream(viewer.following(measurement.run()), viewer.view, GAP_SECONDS)


class _Viewer:
    """Computes the figures only between rounds, so that it takes no CPU time while a round is being timed."""

    def __init__(self, traffic: Traffic) -> None:
        self._traffic, self._seen = traffic, (0, 0, False, False)
        self._view: View | None = None

    def following(self, updates: Work[None]) -> Work[None]:
        """Builds the view at every update. `stream` skips updates that come close together, and would otherwise
        build one round's view while the next round is being timed."""
        with closing(updates):
            for update in updates:
                self.view()
                yield update

    def view(self) -> View | None:
        traffic = self._traffic
        now = (len(traffic.rounds), len(traffic.notes), traffic.finished, bool(traffic.sitting))
        if traffic.rounds and now != self._seen:
            self._seen, self._view = now, traffic_view(traffic)
        return self._view
