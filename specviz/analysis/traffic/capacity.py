"""How many users each server supports within the latency limits, at what cost, and which is best at each load."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from specviz.analysis.figures import counted
from specviz.analysis.intervals import Outcome, outcome
from specviz.analysis.traffic.advice import users_listed
from specviz.analysis.traffic.level import Level, cuts_prompts
from specviz.analysis.traffic.rows import ServerRow, speedup_of
from specviz.record.traffic import Served, Traffic

WITHIN_LIMITS = 0.95  # the share of requests that must meet the latency limits for a load to count as supported


@dataclass
class Best:
    users: int
    server: str  # the plain server, unless another is significantly faster
    tied_with: list[str]  # the servers that are not significantly slower
    outcome: Outcome  # against the other servers: "faster" if none is tied with it


def money(amount: float) -> str:
    """Formats an amount with no currency symbol, since the user's price names no currency."""
    return f"{amount:,.2f}" if amount >= 0.1 else f"{amount:.4f}"


def capacities(traffic: Traffic, rows: list[ServerRow]) -> dict[str, int | None] | None:
    """The most users that each server supports, or None where that is unknown. None if there are no limits."""
    if not traffic.targets.limits_latency:
        return None
    by_server = {server.name: _evidence(traffic, rows, server.name) for server in traffic.servers}
    return {
        name: max((row.users for row in own if _carried(row)), default=0)
        if own and all(row.goodput is not None for row in own)
        else None
        for name, own in by_server.items()
    }


def _evidence(traffic: Traffic, rows: list[ServerRow], server: str) -> list[ServerRow]:
    """The server's rows, minus the last if it failed in an unfinished measurement: a crash is not a capacity limit."""
    own, earlier = [row for row in rows if row.server == server], traffic.before_sitting()
    finished = (earlier if server in [each.name for each in earlier.servers] else traffic).finished
    return own[:-1] if own and own[-1].errors and not _carried(own[-1]) and not finished else own


def _carried(row: ServerRow) -> bool:
    return (row.goodput or 0) >= WITHIN_LIMITS


def priced(traffic: Traffic, rows: list[ServerRow]) -> list[ServerRow]:
    """Each server's row to quote a cost from: the row at its capacity or, with no latency limits, its cheapest."""
    carried = capacities(traffic, rows)
    usable = [row for row in rows if row.cost_per_million_tokens and (not carried or carried[row.server] == row.users)]
    each = ([row for row in usable if row.server == server.name] for server in traffic.servers)
    return [min(own, key=lambda row: row.cost_per_million_tokens or 0) for own in each if own]


def best_by_load(traffic: Traffic, rows: list[ServerRow]) -> list[Best]:
    """The best server at each load where some speculating server has an interval. Empty unless several speculate."""
    places, found = {server.name: place for place, server in enumerate(traffic.servers)}, []
    for users, level in groupby(rows, key=lambda row: row.users):
        judged = [row for row in level if not row.plain and row.speedup_interval]
        if not judged or len(places) < 3:
            continue
        plain, gaining = traffic.servers[0].name, [row for row in judged if row.outcome == "faster"]
        if gaining:
            best = max(gaining, key=lambda row: row.speedup or 0).server
            beside = {
                row.server: outcome(speedup_of(Level(traffic, users, places[row.server], places[best]))[1])
                for row in judged
                if row.server != best and row.outcome in ("faster", "unknown")
            }
        else:
            best, beside = plain, {row.server: outcome(row.speedup_interval) for row in judged}
        tied = {name: each for name, each in beside.items() if each != "slower"}
        among: Outcome = "faster" if not tied else "same" if set(tied.values()) == {"same"} else "unknown"
        found.append(Best(users, best, list(tied), among))
    return found


def findings(traffic: Traffic, rows: list[ServerRow]) -> list[str]:
    return [*_about_capacity(traffic, rows), *_about_cost(traffic, rows), *_about_the_best(best_by_load(traffic, rows))]


def _about_capacity(traffic: Traffic, rows: list[ServerRow]) -> Iterator[str]:
    if not rows or not (carried := capacities(traffic, rows)):
        return
    limits = {"TTFT": traffic.targets.max_ttft, "TPOT": traffic.targets.max_tpot}
    within = " and ".join(f"a {name} of {limit:,g} ms" for name, limit in limits.items() if limit is not None)

    def carries(server: Served, users: int | None) -> str:
        name, own = server.name, _evidence(traffic, rows, server.name)
        if users is None and not own:
            return f"the capacity of {name} is not known yet"
        if users is None:
            untimed = f"{name} {'sends answers whole' if own[0].user_tokens_per_second else 'counts no tokens'}"
            return f"{cuts_prompts(server) or untimed}, so its capacity is not known"
        if not users:
            return f"{name} carries none of the loads tried"
        failed = [row.users for row in own if row.users < users and not _carried(row)]
        most = "" if users < own[-1].users else " (the most tried)" if users == traffic.load.users[-1] else " or more"
        though = f", though not {users_listed(failed)}" if failed else ""
        return f"{name} carries {counted(users, 'user', 'users')}{most}{though}"

    each = "; ".join(carries(server, carried[server.name]) for server in traffic.servers)
    yield f"With 95% of requests within {within}: {each}."


def _about_cost(traffic: Traffic, rows: list[ServerRow]) -> Iterator[str]:
    costs = [
        f"{money(row.cost_per_million_tokens or 0)} on {row.server} at {counted(row.users, 'user', 'users')}"
        for row in priced(traffic, rows)
    ]
    if costs:
        yield f"At {traffic.targets.cost_per_hour:,g} an hour, a million output tokens cost {'; '.join(costs)}."


def _about_the_best(bests: list[Best]) -> Iterator[str]:
    def named(best: Best) -> str:
        if not best.tied_with:
            return best.server
        names = f"{', '.join(best.tied_with)} and {best.server}"
        return f"{names} {'are as fast as each other' if best.outcome == 'same' else 'cannot be told apart yet'}"

    spans = [f"at {users_listed([b.users for b in same])}, {name}" for name, same in groupby(bests, key=named)]
    if spans:
        yield f"The best for each user's wait: {'; '.join(spans)}."
