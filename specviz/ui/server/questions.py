"""The endpoint for "questions": requests that need no model and so skip the queue, such as opening a file."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NoReturn

import pydantic
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from specviz.errors import SpecvizError
from specviz.ui import export
from specviz.ui.server.jobs import Answer, Offer
from specviz.ui.server.service import Service

MALFORMED = "The request is malformed."


class _Shape(pydantic.BaseModel, strict=True):
    """Validates the types of the fields that the handlers use without further checks."""

    asked_for: str = pydantic.Field(alias="for")
    data: str = ""
    lengths: dict[str, int | str | None] = {}
    targets: dict[str, Any] | None = None
    category: str | None = None
    length: int | None = None


class _Question(dict[str, Any]):
    """Reports a missing field as a malformed request, so that any other KeyError still counts as a bug."""

    def __missing__(self, name: str) -> NoReturn:
        raise SpecvizError(MALFORMED)


def endpoint(service: Service, offers: Mapping[str, Offer]) -> Callable[[Request], Awaitable[Response]]:
    """Takes {"for": a question's name, ...}, and gives {"answer"} or {"error"}."""
    known = {name: value for offer in offers.values() for name, value in offer.catalogue.items()}
    known["forms"] = {tab: offer.form for tab, offer in offers.items()}
    answers: dict[str, Answer] = {
        **{name: answer for offer in offers.values() for name, answer in offer.answers.items()},
        "catalogue": lambda question: {**known, "upload_bytes": service.limits.upload_bytes},
        "template": lambda question: {"page": export.template(), "slot": export.SLOT},
    }

    def reply(body: bytes) -> dict[str, Any]:
        try:
            question = json.loads(body)
            answer = answers[_Shape.model_validate(question).asked_for]
        except (KeyError, ValueError, RecursionError):
            return {"error": MALFORMED}
        try:
            return {"answer": answer(_Question(question))}
        except SpecvizError as error:
            return {"error": str(error)}
        except Exception as error:
            logging.getLogger("specviz").exception("Unexpected failure")
            return {"error": f"Something went wrong ({type(error).__name__}). The server's log has the details."}

    async def ask(request: Request) -> Response:
        if not await request.app.is_authenticated(request):
            return Response(status_code=401)
        body = await request.body()
        return Response(await run_in_threadpool(lambda: json.dumps(reply(body))), media_type="application/json")

    return ask
