"""Stand-ins for serving engines, with the routes and chunks of their source, a scripted answer and a known speed.

vLLM 0.36's follows entrypoints/openai/chat_completion/serving.py, and SGLang 1.0.1's
srt/entrypoints/openai/serving_chat.py. They refuse what those refuse.
"""

import asyncio
import contextlib
import itertools
import json
import threading
import zlib
from dataclasses import dataclass, field

WORDS = ["Once", " upon", " a", " time", ",", " 海", " <b>", "\n"]
DRAFTED = 3
KEPT = (3, 0, 1, 2)  # in turn
PROMPT_TOKENS = 11


def word(place, loops=False):
    """Its id. They go round for 23 tokens, which is too few to be a loop, and then wander."""
    return place % len(WORDS) if loops or place < 23 else zlib.crc32(str(place**3).encode()) % len(WORDS)


def text(tokens):
    return "".join(WORDS[word(place)] for place in range(tokens))


@dataclass
class Engine:
    kind: str = "vllm"  # or "sglang", or any other owner, which gives only what OpenAI's API does
    speculates: bool = False
    detail: str = "detailed"  # vLLM's --per-request-spec-decode-metrics
    model: str = "org/big"
    key: str | None = None
    pass_seconds: float = 0.0
    context: int | None = None  # it then counts a prompt's words, and drops those past this many
    one_chunk: bool = False  # it holds the answer back, and sends it whole as a tool call
    usage: bool = True
    loops: bool = False
    prompt_tokens: int | None = PROMPT_TOKENS
    cached_tokens: int = 0
    version: str = "0.35.0"  # vLLM's
    idle_passes: bool = False  # every other pass has no draft, as with n-grams
    fault: object = None  # (number of the request, its body) -> None, (status, JSON), or a way for the stream to fail
    others: tuple = ()  # more models that it lists, first
    api: str = "/v1"
    bare_list: bool = False  # of models, with no "data" around it
    pings: bool = False  # each event has an id, and a keep-alive after it
    ids_for: int = 10**9  # tokens. Later chunks have none
    seen: list = field(default_factory=list)  # (path, headers, body)
    open_streams: int = 0
    most_streams: int = 0
    drafted: int = 0
    accepted: int = 0
    address: str = ""

    @property
    def asked(self):
        return [body for path, _, body in self.seen if path.endswith("completions")]

    def passes(self, tokens):
        """(drafted, accepted, ids) for each. The last may keep more than the limit leaves room for."""
        kept, written = itertools.cycle(KEPT), 0
        for number in itertools.count():
            drafts = self.speculates and number > 0 and not (self.idle_passes and number % 2)
            drafted, accepted = (DRAFTED, next(kept)) if drafts else (0, 0)
            end = min(written + accepted + 1, tokens)
            yield drafted, accepted, [word(place, self.loops) for place in range(written, end)]
            if (written := end) == tokens:
                return

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, asyncio.IncompleteReadError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
            body = json.loads(await reader.readexactly(int(headers.get("content-length", 0))) or "null")
            path = first.split()[1]
            self.seen.append((path, headers, body))
            streamed = path in (f"{self.api}/chat/completions", f"{self.api}/completions")
            fault = self.fault(len(self.asked), body) if self.fault and streamed else None
            fault = fault or (self._refusal(body) if streamed else None)
            if self.key and path.startswith("/v1") and headers.get("authorization") != f"Bearer {self.key}":
                _whole(writer, 401, {"error": {"message": f"Wrong key: {headers.get('authorization')}"}})
            elif isinstance(fault, tuple):
                _whole(writer, *fault)
            elif streamed:
                self.open_streams += 1
                self.most_streams = max(self.most_streams, self.open_streams)
                try:
                    await self._stream(reader, writer, body, fault)
                finally:
                    self.open_streams -= 1
            else:
                found = self._route(path, body)
                _whole(writer, *((404, {"detail": "Not Found"}) if found is None else (200, found)))
            await writer.drain()

    def _refusal(self, body):
        if body["model"] not in (self.model, *self.others):
            return 404, {"error": {"message": f"The model `{body['model']}` does not exist."}}
        if self.kind == "vllm" and body.get("tools") and body.get("tool_choice") != "none":
            return 400, {"error": {"message": '"auto" tool choice requires --enable-auto-tool-choice'}}
        if self.kind == "sglang" and body.get("return_meta_info"):
            return 400, {"message": "return_meta_info is not supported with streaming."}
        return None

    def _route(self, path, body):
        card = {"id": self.model, "object": "model", "owned_by": self.kind, "root": self.model}
        metrics = 'vllm:num_requests_running{engine="0"} 0.0\n'
        if self.speculates:
            metrics += f'vllm:spec_decode_num_draft_tokens_total{{engine="0"}} {self.drafted + 700}.0\n'
            metrics += f'vllm:spec_decode_num_accepted_tokens_total{{engine="0"}} {self.accepted + 70}.0\n'
            metrics += 'vllm:spec_decode_num_accepted_tokens_per_pos_total{engine="0",position="0"} 5.0\n'
        info = {"speculative_algorithm": "EAGLE3" if self.speculates else None, "version": "0.5", "api_key": self.key}
        info["internal_states"] = [{"effective_max_running_requests_per_dp": 48 if self.speculates else 4096}]
        cards = [*(card | {"id": name, "root": name} for name in self.others), card]
        return {
            (self.kind, f"{self.api}/models"): lambda: cards if self.bare_list else {"object": "list", "data": cards},
            ("vllm", "/metrics"): lambda: metrics,
            ("vllm", "/version"): lambda: {"version": self.version},
            ("vllm", "/detokenize"): lambda: {"prompt": "".join(WORDS[id] for id in body["tokens"]).lstrip(" ")},
            ("sglang", "/server_info"): lambda: info,
        }.get((self.kind, path), lambda: None)()

    async def _stream(self, reader, writer, body, fault):
        def send(data):
            line = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
            line = b"id: 1\n%s: ping\n\n" % line if self.pings else line
            writer.write(b"%x\r\n%s\r\n" % (len(line), line))

        def chunk(said, written, finish=None, **more):
            choice = {"delta": {"content": said}} if "messages" in body else {"text": said}
            choices = [{"index": 0, **choice, "logprobs": None, "finish_reason": finish, **more}]
            head = {"id": "chatcmpl-0123456789abcdef", "object": "chat.completion.chunk", "model": self.model}
            return {**head, "choices": choices, **({"usage": usage(written)} if continuous else {})}

        def usage(written):
            cached = {"prompt_tokens_details": {"cached_tokens": self.cached_tokens}} if self.cached_tokens else {}
            read = min(len(json.dumps(body["messages"]).split()), self.context) if self.context else self.prompt_tokens
            return {"prompt_tokens": read, "completion_tokens": written, **cached}

        options, tokens, clock = body.get("stream_options", {}), body["max_tokens"], asyncio.get_running_loop().time
        continuous = self.kind in ("vllm", "sglang") and options.get("continuous_usage_stats") and self.usage
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        send(chunk("", 0))
        began, written, checked = clock(), 0, []
        for number, (drafted, accepted, ids) in enumerate(self.passes(10**6 if fault == "endless" else tokens), 1):
            await asyncio.sleep(began + number * self.pass_seconds - clock())
            if reader.at_eof():
                return
            if number == 4 and fault not in (None, "endless"):
                if fault == "stall":
                    await reader.read()
                elif fault != "break":
                    send(fault)
                    writer.write(b"0\r\n\r\n")
                return
            written += len(ids)
            checked += [(drafted, accepted)] * bool(drafted)
            self.drafted, self.accepted = self.drafted + drafted, self.accepted + accepted
            more = {"token_ids": ids} if self.kind == "vllm" and body.get("return_token_ids") else {}
            more = more if written <= self.ids_for else {}
            ends = written == tokens and self.kind == "vllm" and fault is None
            if not self.one_chunk:
                send(chunk("".join(WORDS[id] for id in ids), written, "length" if ends else None, **more))
        if self.one_chunk:
            call = {"function": {"name": "say", "arguments": text(written)}}
            send({"choices": [{"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})
        if self.kind != "vllm":
            send({"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]})
        last, (drafts, keeps) = {"choices": [], "usage": usage(written)}, ([c[i] for c in checked] for i in (0, 1))
        if self.kind == "sglang" and checked and body.get("return_spec_tokens_details"):
            told = {"spec_num_proposed_drafts": sum(drafts), "spec_num_correct_drafts": sum(keeps)}
            send({"choices": [], "sglext": {"spec_tokens_details": {**told, "spec_verify_ct": len(checked)}}})
        if self.kind == "vllm" and self.speculates and self.detail != "none":
            told = {"num_draft_tokens": sum(drafts), "num_accepted_draft_tokens": sum(keeps)}
            each = {"per_step_drafted": drafts, "per_step_accepted": keeps} if self.detail == "detailed" else {}
            last["metrics"] = {"speculative_decoding": {**told, "num_spec_steps": len(checked), **each}}
        if self.usage and options.get("include_usage"):
            send(last)
        send("[DONE]")
        writer.write(b"0\r\n\r\n")


def _whole(writer, status, content, *headers):
    kind, data = ("text/plain", content) if isinstance(content, str) else ("application/json", json.dumps(content))
    head = [f"HTTP/1.1 {status} X", f"content-type: {kind}", f"content-length: {len(data.encode())}", *headers]
    writer.write("\r\n".join([*head, "connection: close", "", data]).encode())


@contextlib.contextmanager
def running(*engines):
    """On loopback. Each engine's `address` is set."""
    ready, stop = threading.Event(), threading.Event()

    async def serve():
        servers = [await asyncio.start_server(engine.serve, "127.0.0.1", 0, backlog=1024) for engine in engines]
        for engine, server in zip(engines, servers, strict=True):
            engine.address = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        ready.set()
        await asyncio.to_thread(stop.wait)
        for server in servers:
            server.close()

    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    ready.wait()
    try:
        yield engines
    finally:
        stop.set()
        thread.join()


def pair(kind="vllm", pass_seconds=0.0, **speculating):
    """A plain engine and a speculating one."""
    plain = Engine(kind, pass_seconds=pass_seconds)
    return running(plain, Engine(**{"kind": kind, "speculates": True, "pass_seconds": pass_seconds, **speculating}))
