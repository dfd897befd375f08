"""The bodies here are synthetic. They follow the providers' documents and public error reports."""

import time
from email.utils import formatdate

import pytest

from greenline.models.faults import from_response
from greenline.models.providers import Choice


def read(status, message="", /, headers=None, **more):
    return from_response(Choice("openai", "m"), status, {"error": {"message": message, **more}}, headers or {}, 16000)


@pytest.mark.parametrize(
    ("error", "fault", "cure"),
    [
        (read(429, details={"error_code": "enforced_spend_limit_reached"}), "quota", ""),
        (read(400, "You have reached your specified API usage limits."), "quota", ""),
        (read(402, "Insufficient Balance"), "quota", ""),
        (read(429, "Quota exceeded for metric: requests, limit: 0"), "quota", ""),
        (read(429, "Quota exceeded for metric: requests, limit: 10"), "throttled", ""),
        (read(429, "This request would exceed the rate limit. Reduce the prompt length."), "throttled", ""),
        (read(200, "Overloaded", type="overloaded_error"), "overloaded", ""),
        (read(200, "Internal error", type="api_error"), "transient", ""),
        (read(413), "context", ""),
        (read(429, "Request too large for m on tokens per min"), "context", ""),
        (read(400, "the request exceeds the available context size"), "context", ""),
        (read(400, "This model's maximum context length is 131072 tokens."), "context", ""),
        (read(400, "This model's maximum context length is 8192 tokens."), "setup", "max_output"),
        (read(400, "Invalid max_tokens value, the valid range is [1, 8192]"), "setup", "max_output"),
        (read(400, "gemma does not support tools"), "setup", "--flow fast"),
        (read(500, "tools param requires --jinja flag"), "setup", "--flow fast"),
        (read(400, "Invalid model: m"), "setup", "model's name"),
        (read(307), "setup", "model's name"),
        (read(403, "Forbidden"), "setup", "OPENAI_API_KEY"),
        (read(400, "User location is not supported", status="FAILED_PRECONDITION"), "setup", "region"),
        (read(422, "Extra inputs are not permitted"), "rejected", "Extra inputs"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_an_error_is_read_as_what_the_caller_must_do_about_it(error, fault, cure):
    assert error.fault == fault and cure in str(error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "1", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "-3"}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "inf"}, None),
        ({}, None),
    ],
)
def test_a_wait_is_read_in_each_form(headers, seconds):
    assert read(429, headers=headers).retry_after == seconds


def test_a_refused_cloud_login_blames_a_token_only_if_one_is_set(monkeypatch):
    def cure():
        return str(from_response(Choice("vertex", "claude-sonnet-5-5"), 403, "Denied", {}, 1))

    assert "gcloud auth" in cure() and "CLOUDSDK" not in cure()
    monkeypatch.setenv("CLOUDSDK_AUTH_ACCESS_TOKEN", "made-up")
    assert "CLOUDSDK_AUTH_ACCESS_TOKEN may have expired" in cure()


def test_a_wait_may_be_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000)
    assert read(429, headers={"retry-after": formatdate(1_800_000_090, usegmt=True)}).retry_after == 90


def test_a_page_of_html_is_cut_to_one_short_line():
    message = str(from_response(Choice("openai", "m"), 502, "<html>\n" * 9000, {}, 1))
    assert len(message) <= 500 and "\n" not in message
