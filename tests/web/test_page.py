"""The page, in real Chromium."""

import asyncio
import itertools
import json
import random
from concurrent.futures import Future, ThreadPoolExecutor

from playwright.sync_api import expect

from greenline.client.config import load_settings
from greenline.client.run import run_batch
from greenline.features.reading import read_list
from greenline.git.repository import Repository
from greenline.testing import call, say
from greenline.web.beside import with_page
from tests.project import TOUCH, Recorder, fleet_in_process, makes, shell_agent
from tests.web.served import TOKEN, node, visit

MARKUP = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"


def test_a_live_batch_is_followed_through_a_reload_and_a_restart_of_the_service(page, service, project, model):
    visit(page, service.start())
    expect(page.get_by_role("heading", name="No batch yet")).to_be_visible()
    held = model("A", "B")
    service.client.submit(project.commit(features=[makes("A"), makes("B", depends_on=["A"])]).root, **held.settings)
    node(page, "A", "active").click()
    expect(page.locator(".flow .running")).to_have_text("developer")
    expect(node(page, "B", "queued")).to_be_visible()
    held.let_go("A")
    expect(node(page, "A", "passing")).to_be_visible()
    expect(page.locator(".item.call")).to_contain_text("A.txt")
    page.get_by_role("link", name="Review", exact=True).click()
    page.reload()
    assert TOKEN not in page.url
    expect(page.locator(".diff .added")).to_have_text("+done")
    expect(node(page, "B", "active")).to_be_visible()

    service.stop()
    expect(page.locator("#outage")).to_be_visible()
    with page.expect_request("**/api/events?*") as again:
        held.let_go("B")
        service.start()
    assert int(again.value.headers["last-event-id"]) > 0
    expect(node(page, "B", "passing")).to_be_visible()
    expect(page.locator("#outage")).to_be_hidden()
    expect(page.get_by_role("meter", name="Completion rate")).to_have_attribute("aria-valuenow", "100")
    page.get_by_role("link", name="Timeline").click()
    expect(page.locator(".timeline .train").filter(has_text="B land")).to_have_count(1)


def test_a_step_is_rejected_and_then_approved_by_keyboard_beside_a_plain_run(page, project, model):
    held, url = model(), Future()
    project.commit(features=[makes("A")])
    repository, settings = Repository(project.root), load_settings(project.root, held.settings | {"approve": "merge"})

    class Waiting(Recorder):
        async def paused(self, session):
            return True

    async def run():
        fleet = with_page(fleet_in_process, repository, lambda said: url.set_result(said.split()[-1]))
        async with asyncio.timeout(300):
            return await run_batch(repository, read_list(None, project.root), settings, fleet, Waiting())

    with ThreadPoolExecutor() as pool:
        view = pool.submit(asyncio.run, run())
        page.goto(url.result(120))
        node(page, "A", "needs you").press("Enter")
        expect(page.locator(".approval")).to_contain_text("+done")
        page.get_by_label("Comment").fill("Look again")
        page.keyboard.press("Enter")
        expect(page.locator(".item.step", has_text="(round 2) waits for approval")).to_be_visible()
        assert "Look again" in held.stand_in.requests[-1].last
        assert project.landed() == []
        page.get_by_role("button", name="Approve").press("Enter")
        assert view.result().exit_code == 0
    expect(page.locator("#connection")).to_have_text("Stopped")
    expect(node(page, "A", "passing")).to_be_visible()
    page.keyboard.press("Escape")
    expect(node(page, "A", "passing")).to_be_focused()


def test_markup_from_users_models_and_commands_stays_text(page, service, project, model):
    def script(seen):
        return say(MARKUP) if seen.turn else call("write_file", path="A.txt", content=MARKUP)

    name = "<b>A/1?</b>"
    project.commit(features=[{"id": name, "behavior": MARKUP, "verification": "cat A.txt"}])
    service.start().client.submit(project.root, **model(script=script).settings)
    visit(page, service)
    page.locator(".node.passing").click()
    expect(page.locator(".behavior")).to_have_text(MARKUP)
    page.get_by_role("link", name="Conversation").click()
    expect(page.locator(".item.reply pre")).to_have_text(MARKUP)
    for tab in ("Verdicts", "Review", "Evidence", "Table", "Timeline"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.get_by_role("link", name=tab, exact=True)).to_have_attribute("aria-current", "true")
        expect(page.locator("#panel .body")).to_contain_text("<script>")
        assert page.locator(".columns :is(script, img)").count() == 0
    assert page.title().endswith("Greenline")


def test_a_list_is_submitted_retried_scaled_and_cancelled_from_the_page(page, service, project, tmp_path):
    project.commit()
    agent = shell_agent(A=TOUCH, B="true", C="sleep 600")
    visit(page, service.start(home=project, agent_cmd=agent, max_fixes=0))

    def submit(features):
        page.get_by_role("button", name="New work").click()
        page.get_by_label("A feature list").check()
        page.get_by_label("The request or the list").fill(json.dumps(features))
        page.get_by_role("button", name="Submit").click()

    submit([makes("A", depends_on=["Z"])])
    expect(page.locator("#work .fault")).to_contain_text("A depends on Z")
    page.keyboard.press("Escape")
    submit([makes("A"), makes("B")])
    expect(page.locator("#summary")).to_contain_text("finished")
    first = page.url
    page.get_by_role("button", name="Retry blocked").click()
    page.get_by_role("button", name="Yes, start again").click()
    expect(page).not_to_have_url(first)
    page.reload()  # the address changes before the first batch, which has finished too, leaves the screen
    expect(page.locator("#summary")).to_contain_text("finished")
    submit([makes("A"), makes("C")])
    page.get_by_role("button", name="Yes, remove them").click()
    expect(page.locator("#work")).to_be_hidden()  # the page behind it takes no keys
    expect(node(page, "C", "active")).to_be_visible()
    page.get_by_label("Workers").fill("7")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_have_text("Scaled to 7")
    page.get_by_role("button", name="Cancel batch").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("#summary")).to_contain_text("cancelled")
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("#batches .pill")).to_have_text(["cancelled", "finished", "finished"])
    assert project.landed() == ["A"]


def test_two_hundred_features_fit_the_width_at_full_size_and_none_covers_another(page, service, project):
    chance = random.Random(1)
    needs = [chance.sample(range(number), min(number, chance.randrange(3))) for number in range(200)]
    project.commit(features=[makes(f"F{n}", depends_on=[f"F{need}" for need in needs[n]]) for n in range(200)])
    service.start().client.submit(project.root, agent_cmd="sleep 600", workers=1)
    visit(page, service)
    expect(page.locator(".node")).to_have_count(200)
    found = page.locator(".node").evaluate_all(
        "all => all.map(n => [n.dataset.key, n.getBoundingClientRect().toJSON()])"
    )
    boxes = {int(name[1:]): box for name, box in found}
    assert all(box["left"] >= 0 and box["right"] <= 1400 and box["width"] >= 110 for box in boxes.values())
    assert all(boxes[need]["bottom"] < boxes[number]["top"] for number in boxes for need in needs[number])
    for one, other in itertools.combinations(boxes.values(), 2):
        assert abs(one["left"] - other["left"]) >= one["width"] or abs(one["top"] - other["top"]) >= one["height"]
    page.locator(".node").first.press("ArrowDown")
    assert page.locator(".node:focus").bounding_box()["y"] > found[0][1]["top"]


def test_the_page_asks_for_the_token_and_says_when_a_batch_is_unknown(page, service):
    page.goto(f"{service.start().url}/#batch=absent")
    for token in ("wrong", TOKEN):
        expect(page.get_by_role("alert")).to_have_count(int(token == TOKEN))
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
    expect(page.locator("#message")).to_contain_text("there is no batch absent")
