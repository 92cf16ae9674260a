"""Holds `specviz traffic`'s TTFT, TPOT and throughput to AIPerf's, on the very same answers of one llama-server.

    python tests/benchmarks/against_aiperf.py ADDRESS AIPERF TOKENIZER

AIPERF is its program, from an environment of its own. Run in turn, the two would differ by the machine's drift. So a
relay pairs a request from each, asks the server once, and streams its answer to both.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import aiohttp
from aiohttp import web

from specviz import prompts
from specviz.analysis.traffic.report import report
from specviz.backends.server import address, load_generator
from specviz.backends.server.engine import ServingEngine
from specviz.conversation import Conversation
from specviz.record.traffic import Load, Round, Traffic

USERS, TOKENS, TOLERANCE = (1, 4), 32, 0.05
PROMPTS = [each.prompt for each in prompts.suites()["tickets"][:24]]
# Our key, then AIPerf's with its statistic, and what brings ours to its unit.
FIGURES = [
    ("first_token_seconds", "time_to_first_token", "p50", 1000),
    ("first_token_seconds_p95", "time_to_first_token", "p95", 1000),
    ("tpot_seconds", "inter_token_latency", "p50", 1000),
    ("tpot_seconds_p95", "inter_token_latency", "p95", 1000),
    ("tokens_per_second", "output_token_throughput", "avg", 1),
]


class Relay:
    def __init__(self, server, session):
        self.server, self.session, self.theirs, self.begun = server, session, asyncio.Queue(), asyncio.Event()

    async def passed_on(self, request):
        async with self.session.get(f"{self.server}/{request.match_info['rest']}") as reply:
            return web.json_response(await reply.json())

    async def answered(self, request):
        body, response = await request.json(), web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        if request.match_info["tool"] == "aiperf":
            self.theirs.put_nowait((response, ended := asyncio.Event()))
            self.begun.set()
            await ended.wait()
            return response
        other, ended = await self.theirs.get()
        async with self.session.post(f"{self.server}/v1/chat/completions", json=body) as reply:
            async for data in reply.content.iter_any():
                await asyncio.gather(response.write(data), other.write(data))
        ended.set()
        return response


async def both(server, aiperf, tokenizer, users, folder):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
        relay, app = Relay(server, session), web.Application()
        app.add_routes(
            [web.post("/{tool}/v1/chat/completions", relay.answered), web.get("/{tool}/{rest:.*}", relay.passed_on)]
        )
        await (runner := web.AppRunner(app)).setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        root = f"http://127.0.0.1:{runner.addresses[0][1]}"
        engine, load = (
            await ServingEngine.connect(address.typed(f"{root}/specviz")),
            Load([users], max_new_tokens=TOKENS),
        )
        flags = (
            f"profile --model any --url {root}/aiperf --endpoint-type chat --streaming --concurrency {users} "
            f"--request-count {len(PROMPTS)} --input-file prompts.jsonl --custom-dataset-type single_turn "
            "--use-server-token-count --ui none --no-gpu-telemetry --no-server-metrics --artifact-dir out --tokenizer"
        )
        process = await asyncio.create_subprocess_exec(aiperf, *flags.split(), tokenizer, cwd=folder, stdout=sys.stderr)
        await asyncio.wait_for(relay.begun.wait(), 120)
        wave, _ = await load_generator.wave(
            engine, users, list(map(Conversation.asking, PROMPTS)), load.sampling(), TOKENS
        )
        await process.wait()
        await runner.cleanup()
    traffic = Traffic(load, [engine.described()], len(PROMPTS), "", "", "", "", [Round(users, [wave])])
    return report(traffic)["rows"][0], json.loads((folder / "out" / "profile_export_aiperf.json").read_bytes())


def main(*given):
    gaps = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prompts.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in PROMPTS))
        for users in USERS:
            ours, theirs = asyncio.run(both(*given, users, Path(folder)))
            for key, name, statistic, unit in FIGURES:
                mine, other = ours[key] * unit, theirs[name][statistic]
                gaps.append(mine / other - 1)
                print(f"{users} at once, {key}: {mine:.1f} against {other:.1f} ({gaps[-1]:+.1%})", flush=True)
    return max(map(abs, gaps)) > TOLERANCE


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
