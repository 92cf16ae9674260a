"""A server on loopback, with a proxy on the same machine in front of it."""

import pytest
import served
import tiny

from specviz.ui.server import limits


@pytest.fixture(scope="module")
def demo():
    with served.app() as demo:
        yield demo


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Forwarded-For": "203.0.113.7"},
        {"X-Forwarded-Proto": "https"},
        {"Forwarded": "for=203.0.113.7"},
        {"X-Real-IP": "203.0.113.7"},
        {"Host": "specviz.example"},
        {"Origin": "https://specviz.example"},
    ],
    ids=lambda headers: next(iter(headers)),
)
def test_a_forwarded_request_is_public_and_the_owners_own_is_not(demo, headers):
    visitor, owner, unlisted = served.Visitor(demo), served.Visitor(demo), tiny.folder(seed=1)
    visitor.http.headers.update(headers)
    for target in (unlisted, demo.service.targets[-1]):
        assert "is not offered" in visitor.job("race", target=target)
    assert visitor.ask("catalogue")["answer"]["upload_bytes"] == limits.PUBLIC.upload_bytes
    assert owner.job("race", target=unlisted, max_new_tokens=2)["status"]["state"] == "done"


def test_a_forwarded_job_is_still_public_when_its_turn_comes(demo):
    def reused(**headers):
        visitor = served.Visitor(demo)
        visitor.http.headers.update(headers)
        values = {"prompts": {"text": "The owner’s."}, "max_new_tokens": 4, "confirm": 0}
        return visitor.job("compare", **values)["view"].get("reused")

    one = "1 answer came from earlier runs. All times are new."
    assert [reused(), reused(Via="1.1 proxy"), reused()] == [None, None, one]
