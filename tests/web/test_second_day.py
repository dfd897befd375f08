"""What a person has decided outlives a batch, a restart and a second tab."""

import asyncio
import json
import re
import signal
from concurrent.futures import Future, ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from greenline import Refusal
from greenline.client.config import load_settings
from greenline.client.run import run_batch
from greenline.features.reading import read_list
from greenline.git.repository import Repository
from greenline.models.usage import Usage
from greenline.testing import fail
from greenline.web.beside import with_page
from tests.project import BRANCH, TOUCH, Recorder, fleet_in_process, makes
from tests.web.served import node, visit
from tests.web.test_morning import finished, night, press


def send(service, *features):
    answer = service.request("POST", "/api/work", json={"text": json.dumps(features), "file_name": "list.json"})
    return answer.json()["batch"]


def ended(service, batch):
    return service.until(batch, lambda status: status.phase != "running")


def page_data(service, batch):
    with service.stream(f"/api/events?batch={batch}") as lines:
        return next(json.loads(line[6:]) for line in lines if line.startswith('data: {"whole"'))["batch"]


def test_cancelled_features_stay_cancelled_when_more_work_comes(service, project, model):
    held = model("A", "B")
    batch = send(service.start(home=project.commit({"app.py": ""}), **held.settings), makes("A"), makes("B"))
    held.arrived["A"].wait()
    service.client.cancel(batch, "A", "B")
    held.let_go()
    ended(service, batch)
    status = ended(service, send(service, makes("A"), makes("B"), makes("C")))
    assert [(each.state, each.cancelled) for each in status.features] == [("not_started", True)] * 2 + [
        ("passing", False)
    ]


def test_scaled_workers_outlive_a_restart_and_more_work(service, project, model):
    held = model(*"ABCD")
    settings = held.settings | {"workers": 2}
    batch = send(service.start(home=project.commit({"app.py": ""}), **settings), *map(makes, "ABCD"))
    service.client.scale(batch, 4)
    assert {held.arrivals.get() for _ in "ABCD"} == set("ABCD")
    service.stop()
    service.start(home=project, **settings)
    assert {held.arrivals.get() for _ in "ABCD"} == set("ABCD")
    held.let_go()
    ended(service, batch)
    assert page_data(service, send(service, makes("E")))["workers"] == 4


def test_a_cap_counts_calls_that_a_restart_cut_off_and_stays_once_it_is_raised(service, project, model):
    held = model("A")
    settings = held.settings | {"max_tokens": 12_000, "workers": 1}
    batch = send(service.start(home=project.commit({"app.py": ""}), **settings), makes("A"))
    held.arrived["A"].wait()
    service.stop()
    held.let_go()
    paused = ended(service.start(home=project, **settings), batch)
    charged = Usage(**page_data(service, batch)["charged"]).tokens
    assert paused.usage.tokens < charged and f"it has used {charged:,} tokens" in paused.reason
    with pytest.raises(Refusal, match=f"has used {charged:,} tokens"):
        service.client.resume(batch, max_tokens=charged - 1)
    service.client.resume(batch, max_tokens=900_000)
    service.until(batch, lambda status: status.phase == "finished")
    assert page_data(service, send(service, makes("B")))["max_tokens"] == 900_000


def test_the_advised_commands_take_all_of_the_work_at_a_pause_with_the_branch_checked_out(service, project, model):
    held = model("B", script=lambda seen: fail("quota") if seen.feature == "C" else night(seen))
    service.start(home=project.commit({"app.py": ""}), **held.settings, wait=0)
    batch = send(service, makes("A"), makes("B", depends_on=["A"]), makes("C", depends_on=["B"]))
    held.arrived["B"].wait()
    service.fetch(batch, project)
    project.git("checkout", "-q", BRANCH)
    held.let_go()
    service.until(batch, lambda status: status.exit_code == 3)
    service.fetch(batch, project)
    (command,) = page_data(service, batch)["take"]
    assert command in project.cli("status").stdout
    project.git(*command.split()[1:])
    assert {"A.txt", "B.txt"} <= project.files("HEAD")


def test_orders_diffs_and_figures_follow_the_project_in_every_tab(page, service, project, model):
    project.commit(features=[makes("A"), makes("Stuck")])
    service.start(home=project).client.submit(project.root, **model(script=night).settings, max_fixes=0)
    visit(page, service)
    finished(page, service)
    visit(other := page.context.new_page(), service)
    finished(other, service)

    node(page, "A", "passing").click()
    press(page, "Revise")
    page.get_by_label("What should change?").fill("say hello")
    press(page, "Send")
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator(".diff .added")).to_have_text(["+done", "+hello"])
    finished(page, service)
    finished(other, service)
    page.get_by_role("link", name="Verdicts").click()
    order = page.locator(".item.note", has_text="asked to revise")
    expect(order).to_contain_text("say hello")
    expect(order.locator("time")).to_have_text(re.compile(r"\d{4}"))

    usage = json.loads(project.cli("status", "--json").stdout)["usage"]
    assert page_data(service, service.client.batches()[0].id)["usage"] == usage
    expect(page.get_by_role("meter", name="Completion rate")).to_have_attribute("aria-valuenow", "100")
    expect(page.locator("#gauges")).to_contain_text("50% over all batches")

    node(other, "Stuck", "blocked").click()
    other.get_by_label("A hint").fill("  ")
    press(other, "Go on")
    expect(other.locator("#toast.failed")).to_contain_text("blank")
    press(other, "Start again")
    expect(other.locator("#confirm")).to_contain_text("thrown away")
    press(other, "No, go back")
    batches = service.client.batches()
    assert len(batches) == 2

    other.goto(f"{service.url}/#batch={batches[1].id}&feature=Stuck")
    expect(other.locator("#banners")).to_contain_text("An earlier batch")
    expect(other.get_by_role("button", name="Go on")).to_be_hidden()


def test_a_windows_csv_is_read_as_plan_reads_it_and_an_approval_keeps_its_comment(page, service, project, model):
    visit(page, service.start(home=project.commit({"app.py": ""}), **model().settings, approve="merge"))
    press(page, "New work")
    page.get_by_label("A feature list").check()
    listed = "id,title,verification\nA,Café crème,test -f A.txt\n".encode("cp1252")
    page.get_by_label("Read the list").set_input_files({"name": "t.csv", "mimeType": "text/csv", "buffer": listed})
    press(page, "Submit")
    node(page, "A", "needs you").click()
    expect(page.locator(".behavior")).to_have_text("Café crème")
    page.get_by_label("Comment").fill("Fine for now")
    press(page, "Approve")
    expect(page.locator(".item.note", has_text="asked to approve")).to_contain_text("Fine for now")
    finished(page, service)


def test_the_page_of_a_run_that_has_ended_stays_readable_and_says_what_to_type(page, project, model):
    held, url = model("A"), Future()
    repository = Repository(project.commit(features=[makes("A")]).root)
    fleet = with_page(fleet_in_process, repository, lambda said: url.set_result(said.split()[-1]))
    run = run_batch(
        repository, read_list(None, project.root), load_settings(project.root, held.settings), fleet, Recorder()
    )
    with ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, run)
        page.goto(url.result(120))
        expect(node(page, "A", "active")).to_be_visible()
        held.let_go()
    expect(page.locator("#outage")).to_contain_text("greenline run")
    expect(page.locator("#banners .passing code")).to_have_text([f"git merge {BRANCH}"])
    node(page, "A", "passing").click()
    page.get_by_role("link", name="Review", exact=True).click()
    expect(page.locator(".diff .added")).to_have_text("+done")
    expect(page.get_by_role("button", name=re.compile("Revise|Drop|New work"))).to_have_count(0)


def test_a_finished_night_is_reviewed_on_the_page_and_the_next_run_carries_out_its_orders(page, project):
    def run(command):
        with ThreadPoolExecutor() as pool:  # Playwright has this thread's loop
            return pool.submit(project.run, agent_cmd=command).result()

    project.commit(features=[makes("A")])
    first = run(TOUCH)
    with project.spawn("status", "--ui") as status:
        try:
            page.goto(re.search(r"http\S+", status.stderr.readline())[0])
            node(page, "A", "passing").click()
            press(page, "Revise")
            page.get_by_label("What should change?").fill("say hello")
            press(page, "Send")
            expect(page.locator("#toast")).to_contain_text("next `greenline run`")
            expect(node(page, "A", "queued")).to_be_visible()
            expect(page.locator("#banners .untaken")).to_contain_text("→ queued, to revise it")
        finally:
            status.send_signal(signal.SIGINT)
        assert status.wait() == 130
        assert "Traceback" not in status.stderr.read()
    assert project.cli("status").stdout.startswith(f"Batch {first.id}: finished")
    assert run("echo hello >> A.txt").exit_code == 0
    assert project.git("show", f"{BRANCH}:A.txt").split()[-1] == "hello"
