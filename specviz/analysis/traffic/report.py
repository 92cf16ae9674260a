"""A traffic measurement's figures as JSON-ready data, as table cells and as CSV."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from specviz.analysis.figures import counted, percent, seconds, span, times, times_or_slowdown
from specviz.analysis.spreadsheet import csv_text
from specviz.analysis.traffic import capacity
from specviz.analysis.traffic import rows as analysis
from specviz.analysis.traffic.advice import caveats, decisions
from specviz.analysis.traffic.level import Level
from specviz.record.traffic import Traffic

COLUMNS = ("Users", "Server", "Speed-up", "95% interval", "Total tok/s", "TTFT, p95", "TPOT, p95", "Accepted", "Failed")
# Optional columns, each shown only if some row has a value for it.
EXTRAS: dict[str, tuple[str, Callable[[float], str]]] = {
    "goodput": ("In limits", percent),
    "cost_per_million_tokens": ("Cost/M", capacity.money),
    "cached_share": ("Cached", percent),
}
CSV_COLUMNS = (
    "server users speedup speedup_low speedup_high tokens_per_second tokens_per_second_low tokens_per_second_high "
    "user_tokens_per_second first_token_seconds first_token_seconds_p95 acceptance_rate requests errors model hardware "
    "verdict caveats not_judged tpot_seconds tpot_seconds_p95 goodput cost_per_million_tokens cached_share capacity "
    "outcome"
)


def report(traffic: Traffic) -> dict[str, Any]:
    levels = analysis.levels(traffic)
    rows = list(map(analysis.row, levels))
    decided, findings = decisions(traffic, rows), capacity.findings(traffic, rows)
    return {
        "rows": [asdict(row) for row in rows],
        "verdict": " ".join([*(f"{decision.headline} {decision.detail}" for decision in decided), *findings]),
        "decisions": [asdict(decision) for decision in decided],
        "findings": findings,
        "capacity": capacity.capacities(traffic, rows),
        "cost_per_million_tokens": {row.server: row.cost_per_million_tokens for row in capacity.priced(traffic, rows)},
        "best": [asdict(best) for best in capacity.best_by_load(traffic, rows)],
        "targets": asdict(traffic.targets),
        "caveats": caveats(traffic, levels, rows),
        "servers": [asdict(server) for server in traffic.servers],
        "model": traffic.servers[0].model,
        "hardware": traffic.hardware or None,
        "setting": _setting(traffic, levels),
        "finished": traffic.finished,
    }


def _setting(traffic: Traffic, levels: list[Level]) -> str:
    plain, load = traffic.servers[0], traffic.load
    sampling = f"temperature {load.temperature:g}, seed {load.seed}" if load.temperature else "greedy"
    return (
        f"{plain.model} in {plain.software}, on {traffic.hardware or 'unstated hardware'}. "
        f"{_sent(traffic, levels)}, up to {load.max_new_tokens} tokens each, {sampling}; "
        f"{load.rounds} rounds{', with the prefix cache on' if load.prefix_cache else ''}."
    )


def _sent(traffic: Traffic, levels: list[Level]) -> str:
    """Describes how many distinct prompts were sent at each number of users."""
    sent = [len({prompt for some in level.prompts for prompt in some}) for level in levels if level.place == 0]
    fewest, most = min(sent, default=0), max(sent, default=0)
    listed = counted(traffic.prompt_count, "prompt", "prompts")
    if fewest < most:
        return f"{fewest:,} to {most:,} of {listed}, by the number of users"
    return listed if most == traffic.prompt_count else f"{most:,} of {listed}"


def table(figures: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """The main table's headings and rows."""
    rows = figures["rows"]
    extras = {name: extra for name, extra in EXTRAS.items() if any(row[name] is not None for row in rows)}
    lines = [
        cells(row) + ["n/a" if row[name] is None else worded(row[name]) for name, (_, worded) in extras.items()]
        for row in rows
    ]
    return [*COLUMNS, *(heading for heading, _ in extras.values())], lines


def by_prompt_length(figures: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Headings and rows for the speed-up by prompt length. There are no rows if all prompts are of similar length."""
    return ["Users", "Server", "Prompt tokens", "Requests", "Speed-up (no interval)"], [
        [
            str(row["users"]),
            row["server"],
            f"{b['shortest']:,} to {b['longest']:,}",
            f"{b['requests']:,}",
            times(b["speedup"]),
        ]
        for row in figures["rows"]
        if len(row["by_prompt_length"]) > 1
        for b in row["by_prompt_length"]
    ]


def _with_p95(row: dict[str, Any], name: str, worded: Callable[[float], str]) -> str:
    return "n/a" if row[name] is None else f"{worded(row[name])}, {worded(row[f'{name}_p95'])}"


def cells(row: dict[str, Any]) -> list[str]:
    """A row under `COLUMNS`."""
    speedup, interval, total = (row[name] for name in ("speedup", "speedup_interval", "tokens_per_second"))
    worded = times_or_slowdown if row["outcome"] == "slower" else "{:.2f}×".format
    without_interval = "not known yet" if row["not_judged"] in analysis.TOO_FEW.values() else "not judged"
    return [
        str(row["users"]),
        row["server"],
        "" if row["plain"] else worded(speedup) if speedup else "n/a",
        "" if row["plain"] else f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else without_interval,
        f"{total:,.1f}" if total else "n/a",
        _with_p95(row, "first_token_seconds", seconds),
        _with_p95(row, "tpot_seconds", span),
        "" if row["plain"] and row["acceptance_rate"] is None else percent(row["acceptance_rate"]),
        f"{row['errors']:,} of {row['requests']:,}",
    ]


def as_csv(figures: dict[str, Any]) -> str:
    """A line per server and load. Only the first has the verdict and caveats, to keep the file small."""
    once = {**figures, "caveats": " ".join(figures["caveats"])}
    rows: list[dict[str, Any]] = []
    for row in figures["rows"]:
        values = {**({} if rows else once), **row, "capacity": (figures["capacity"] or {}).get(row["server"])}
        for name in ("speedup", "tokens_per_second"):
            values[f"{name}_low"], values[f"{name}_high"] = row[f"{name}_interval"] or (None, None)
        rows.append(values)
    return csv_text(CSV_COLUMNS.split(), rows)
