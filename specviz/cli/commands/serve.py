"""Start the app."""

import gc
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from specviz.backends.backend import DeviceHost
from specviz.backends.local import LocalBackend
from specviz.cli import flags, server_flags
from specviz.errors import SpecvizError
from specviz.settings.checks import Whole


def add_flags(command: ArgumentParser) -> None:
    flags.add_models(command, several=True)
    server_flags.add_servers(command, several=True)
    command.add_argument("--host", metavar="H", help="default: 127.0.0.1; beyond loopback, the public limits apply")
    command.add_argument("--port", type=int, metavar="N", help="default: the first free one from 7860")
    command.add_argument("--share", action="store_true", help="also give it a public link, under the public limits")
    command.add_argument("--open", action="store_true", help="open it in a browser")


def run(options: Namespace) -> None:
    from specviz.ui.app import build
    from specviz.ui.server.own_servers import OwnServers

    if options.port is not None:
        Whole(1, 65535).check("port", options.port)
    servers = OwnServers(
        options.plain_server,
        options.speculative_server,
        options.hardware,
        options.plain_model,
        options.speculative_model,
    )
    demo = build(options.target, options.draft, options.host, servers, options.share)
    local = None if servers.plain else demo.service.backend  # a user of external servers may never need torch
    try:
        with head_start(local, lambda: demo.is_running):
            demo.launch(server_port=options.port, inbrowser=options.open, share=options.share or None)
    except OSError:
        raise SpecvizError("Cannot listen there: the port is taken, or the host is not this machine.") from None


@contextmanager
def head_start(backend: DeviceHost | None, serving: Callable[[], bool]) -> Iterator[None]:
    """Imports the engine in the background, so that the first race need not wait. It loads no model.

    Wrap the blocking launch call in it. The import waits for `serving()`, so a port in use is still reported at once.
    """
    over = threading.Event()

    def start() -> None:
        while isinstance(backend, LocalBackend) and not over.wait(0.05):
            if serving():
                _ = backend.engine
                gc.freeze()  # keeps full collections from scanning the imports' million objects in timed steps
                return

    thread = threading.Thread(target=start, name="head start")
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()  # a process that exits in the middle of importing torch can abort
