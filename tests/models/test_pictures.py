"""Pictures are scaled once, and reach every provider in its own form."""

import base64
import io
import random

import pytest
from PIL import Image

from greenline.actors.model_calls import outline
from greenline.models.model import Message
from greenline.models.pictures import scaled
from greenline.testing import Reply, StandIn, call, say
from tests.models.test_adapters import ALL, ASK, then


def file_of(image, kind="png"):
    image.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def noise(width, height):
    return Image.frombytes("RGB", (width, height), random.Random(0).randbytes(3 * width * height))


MOCK_UP, SCREENSHOT = scaled(file_of(Image.new("RGB", (40, 30), "red"))), scaled(file_of(noise(400, 300)))
SHOWN = ASK.but(messages=(Message(role="user", text="Build this.", pictures=(MOCK_UP,)),))


def with_screenshot(reply):
    *earlier, answers = then(SHOWN, reply).messages
    first, *others = answers.results
    answers = answers.but(results=(first.but(pictures=(SCREENSHOT,)), *others))
    return SHOWN.but(messages=(*earlier, answers, Message(role="user", text="Go on.")))


@pytest.mark.parametrize(
    ("size", "kind", "sent"),
    [((40, 30), "gif", (40, 30)), ((2000, 2000), "bmp", (1072, 1072)), ((3136, 1), "png", (1568, 1))],
)
def test_a_picture_is_only_ever_made_smaller(size, kind, sent):
    picture = scaled(file_of(Image.new("RGB", size), kind))
    assert Image.open(io.BytesIO(base64.b64decode(picture.data))).size == (picture.width, picture.height) == sent


def test_a_drawing_stays_exact_and_a_photograph_is_compressed():
    assert (MOCK_UP.media_type, SCREENSHOT.media_type) == ("image/png", "image/jpeg")


@pytest.mark.parametrize("data", [b"", b"version https://git-lfs", file_of(noise(50, 50))[:200]], ids=range(3))
def test_a_file_that_is_no_whole_picture_is_refused(data):
    with pytest.raises(ValueError, match="damaged"):
        scaled(data)


@pytest.mark.parametrize("model", ALL)
def test_every_provider_gets_the_users_pictures_and_those_of_a_tool(complete, model):
    with StandIn(lambda seen: call("read") + call("read")) as stand_in:
        usage = complete(stand_in, model, with_screenshot(complete(stand_in, model, SHOWN).reply)).usage
    assert stand_in.requests[1].pictures == tuple(base64.b64decode(each.data) for each in (MOCK_UP, SCREENSHOT))
    assert 2000 < usage.input_tokens < 2600 and not stand_in.invalid


def test_a_model_that_takes_no_pictures_is_told_that_there_was_one(complete):
    refusal = Reply("unknown variant `image_url`, expected `text`", status=400)
    with StandIn(lambda seen: refusal if seen.pictures else say("Yes.")) as stand_in:
        assert complete(stand_in, "deepseek:m", SHOWN).reply.text == "Yes."
    assert "takes no pictures" in stand_in.requests[-1].last


def test_a_cap_holds_back_a_pictures_tokens_and_not_its_bytes():
    def showing(*pictures):
        return outline(ASK.but(messages=(Message(role="user", text="See.", pictures=pictures),)))

    assert showing(SCREENSHOT).size - showing().size == 1500 < len(SCREENSHOT.data)
    assert showing(SCREENSHOT).whole != showing(MOCK_UP).whole
