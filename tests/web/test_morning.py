"""Acting on a batch from the page, in real Chromium."""

import json

from playwright.sync_api import expect

from greenline.testing import call, fail, say
from tests.flows.cast import Cast, answer
from tests.project import BRANCH, feature, makes, writes
from tests.web.served import node, visit

TEST = "from calc import rate\n\ndef test_rate():\n    assert rate() == {}\n"
CHANGES = {"calc.py": "def rate():\n    return 2\n", "tests/test_calc.py": TEST.format(2), "Rate.txt": ""}


def night(seen):
    said = "\n".join(text for role, text in seen.messages if role == "user")
    if seen.feature == "Ask" and "blue" not in said:
        return call("ask_user", question="Which colour should the button have?")
    if seen.messages[-1][0] == "tool" or (seen.feature == "Rate" and seen.turn):
        return say("Done.")
    if seen.feature == "Stuck" and "Stuck.txt is missing" not in said:
        return call("write_file", path="draft.txt", content="nearly\n")
    own = {f"{seen.feature}.txt": "hello" if "say hello" in said else "done"}
    return call("execute_code", command=writes(CHANGES if seen.feature == "Rate" else own))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def finished(page, service):
    """Waits until the page shows the latest batch, and that has ended."""
    batch = service.client.batches()[0].id
    service.until(batch, lambda status: status.phase == "finished")
    page.wait_for_url(f"**batch={batch}*")
    expect(page.locator("#summary:visible")).to_contain_text("finished")


def test_a_question_a_blocker_and_a_changed_test_are_answered_and_each_story_outlives_its_batch(
    page, service, project, model
):
    files = {
        "calc.py": "def rate():\n    return 1\n",
        "tests/test_calc.py": TEST.format(1),
        ".gitignore": "__pycache__",
    }
    listed = [makes("Done"), makes("Ask"), makes("Stuck"), makes("Rate"), makes("After", depends_on=["Stuck"])]
    settings = model(script=night).settings | {"check": "python -m pytest -q", "max_fixes": 1}
    service.start(home=project.commit(files, listed)).client.submit(project.root, **settings)
    visit(page, service)
    finished(page, service)
    expect(page.locator("#banners .warn")).to_contain_text("asks: Which colour")
    expect(page.locator("#banners .passing code")).to_have_text([f"git merge {BRANCH}"])
    page.get_by_role("link", name="Table").click()
    expect(page.get_by_role("row", name="After")).to_contain_text("heldwaits for Stuck (blocked)")
    page.get_by_role("link", name="Graph").click()
    assert "Which colour" in project.cli("status").stdout

    node(page, "Ask", "needs you").click()
    page.get_by_label("Your answer").fill("blue")
    service.stop()
    service.start(home=project)
    page.reload()
    page.get_by_role("button", name="Answer").dblclick()
    expect(node(page, "Ask", "passing")).to_be_visible()
    expect(page.locator("#toast.failed")).to_be_hidden()
    expect(page.locator(".item.call").first).to_contain_text("Which colour")
    finished(page, service)

    node(page, "Stuck", "blocked").click()
    page.get_by_label("A hint").fill("Stuck.txt is missing")
    press(page, "Go on")
    expect(node(page, "After", "passing")).to_be_visible()
    node(page, "Rate", "needs you").click()
    expect(page.locator(".approval")).to_contain_text("rate() == 2")
    press(page, "Approve")
    expect(node(page, "Rate", "passing")).to_be_visible()
    expect(page.locator("#banners .high")).to_contain_text("test_calc.py")

    node(page, "Done", "passing").click()
    page.get_by_role("link", name="Conversation").click()
    expect(page.locator(".item.call")).to_contain_text("Done.txt")
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator(".diff .added")).to_have_text("+done")
    expect(page.get_by_role("meter", name="Completion rate")).to_have_attribute("aria-valuenow", "100")


def test_a_landed_feature_is_revised_dropped_and_retried(page, service, project, model):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])])
    service.start().client.submit(project.root, **model(script=night).settings)
    visit(page, service)
    finished(page, service)
    expect(page.locator("#banners .passing")).to_contain_text("greenline submit --server")
    node(page, "A", "passing").click()
    press(page, "Revise")
    page.get_by_label("What should change?").fill("say hello")
    press(page, "Send")
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator(".diff .added")).to_have_text(["+done", "+hello"])
    finished(page, service)
    press(page, "Drop")
    expect(page.locator("#confirm")).to_contain_text("B depends on A")
    press(page, "Yes, drop it")
    expect(node(page, "A", "dropped")).to_be_visible()
    page.reload()
    press(page, "Retry")
    expect(node(page, "A", "passing")).to_be_visible()


def test_a_pause_is_continued_with_a_new_cap_from_the_page_or_by_restarting_the_service(page, service, project, model):
    failures = [fail("quota")]
    script = model(script=lambda seen: failures.pop() if failures else night(seen))
    project.commit(features=[makes("A")])
    batch = service.start(max_tokens=10, wait=0).client.submit(project.root, **script.settings).id
    visit(page, service)
    expect(node(page, "A", "paused")).to_be_visible()
    service.stop()
    service.start(max_tokens=20)
    expect(page.locator("#pause")).to_contain_text("cap of 20 tokens")
    page.reload()
    page.get_by_label("New cap, in tokens").fill("1000000")
    press(page, "Continue")
    service.until(batch, lambda status: status.phase == "paused" and not failures)
    expect(page.get_by_label("New cap, in tokens")).to_have_count(0)
    press(page, "Continue")
    expect(node(page, "A", "passing")).to_be_visible()


def test_retry_in_a_cancelled_batch_starts_that_feature_alone_and_a_filter_leaves_only_matches(
    page, service, project, model
):
    held = model("A", "B")
    batch = service.start().client.submit(project.commit(features=[makes("A"), makes("B")]).root, **held.settings).id
    held.arrived["A"].wait()
    service.client.cancel(batch)
    held.let_go()
    visit(page, service)
    expect(page.locator("#summary")).to_contain_text("cancelled")
    node(page, "A", "cancelled").click()
    press(page, "Retry")
    expect(node(page, "A", "passing")).to_be_visible()
    finished(page, service)
    expect(node(page, "B", "cancelled")).to_be_visible()
    assert page.get_by_label("Find a feature").bounding_box()["width"] > 80
    page.keyboard.press("Escape")
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_label("Find a feature").click()
    page.keyboard.type("B works")
    expect(page.locator(".node .id")).to_have_text(["B"])


def test_an_edit_with_a_mistake_is_refused_and_its_draft_is_kept(page, service, project, model):
    plan = {"features": [{"id": "x", "behavior": "x works"}]}
    settings = model(script=Cast({"planner": [answer(**plan)], "tester": fail("quota")})).settings
    project.commit(features=[feature("P")])
    service.start().client.submit(project.root, **settings | {"flow": "split", "approve": "plan"})
    visit(page, service)
    node(page, "P", "needs you").click()
    press(page, "Edit")
    wrong = json.dumps({"features": [{"id": "y", "behavior": "y works", "depends_on": ["z"]}]})
    page.get_by_label("Your version").fill(wrong)
    press(page, "Approve")
    expect(page.locator("#toast")).to_contain_text("nothing is approved: y depends on z")
    page.reload()
    expect(page.get_by_label("Your version")).to_have_value(wrong)
    page.get_by_label("Your version").fill(wrong.replace('"z"', ""))
    press(page, "Approve")
    expect(page.locator('.node[data-key="P.y"]')).to_be_visible()


def test_a_list_pasted_as_a_request_is_a_list_and_a_request_after_it_keeps_what_is_blocked(
    page, service, project, model
):
    held = model(script=lambda seen: fail("quota") if seen.role == "planner" else night(seen))
    visit(page, service.start(home=project.commit({"app.py": ""}), **held.settings | {"flow": "auto", "max_fixes": 0}))

    def submit(text):
        press(page, "New work")
        page.get_by_label("The request or the list").fill(text)
        press(page, "Submit")

    submit(json.dumps([makes("A"), makes("Stuck")]))
    expect(node(page, "Stuck", "blocked")).to_be_visible()
    finished(page, service)
    submit("Add a search box")
    expect(page.locator(".node")).to_have_count(3)
    expect(node(page, "Stuck", "blocked")).to_be_visible()
    submit("[]")
    expect(page.locator("#confirm")).to_contain_text("Stuck")
    press(page, "No, go back")
    assert "Stuck" in [each.id for each in service.client.status(service.client.batches()[0].id).features]
