"""The same histories on a real repository, with the real gate. The list is a checklist, which the record ticks."""

import asyncio
import re

import pytest

from greenline.cli.commands.status import _look
from greenline.cli.locating import Target
from greenline.client.audit import audit
from greenline.client.config import load_settings
from greenline.client.listing import as_far_as_built, the_list
from greenline.client.outlook import tell_of_reverts
from greenline.client.run import fleet_in_process, local_host
from greenline.client.session import local_session
from greenline.errors import Refusal
from greenline.forge.orders import drop_taken_out
from greenline.git.repository import Repository
from greenline.web.batches import Batches
from greenline.web.feed import page_data
from greenline.web.intake import Intake
from tests.histories.requests import OnRequest
from tests.histories.wishes import History, shown_as
from tests.project import BRANCH, Project, Recorder

AGENT = r"""
told=$(cat); file=$(echo "$told" | grep -A1 '^# Feature ' | grep -o '\[\[f[0-9]*x' | head -1 | cut -c3-)
says() { echo "$told" | grep -q -e "$1"; }
if [ -f $file ]; then says in-vain || { says my-praise && says 'no change, as praise'; } || echo $file >> $file
elif says 'my-hint' || says none-$file; then echo $file > $file
elif says asks-$file; then echo Which? > "$GREENLINE_QUESTION_FILE"
fi
"""
FLAGS = {"agent_cmd": AGENT, "max_fixes": 0}
ON_THE_PAGE = {"queued": "wanted", "held": "wanted"}


class Git(OnRequest):
    TROUBLES = ("stuck", "asks")

    def __init__(self, project):
        self.project, self.has_log = project.commit({"README.md": "A project\n"}), False

    def write_list(self, wishes):
        """Only the lines of edited features change, and boxes that came with a merge stay ticked."""
        path = self.project.root / "TODO.md"
        old = path.read_text().splitlines() if path.exists() else []
        new = (f"{name}: {wish.words} (verify: `test -f {wish.file}`)" for name, wish in wishes.items())
        lines = [next((line for line in old if line.endswith(item)), f"- [ ] {item}") for item in new]
        self.project.commit({"TODO.md": "\n".join(lines) + "\n"}, message="Edit the list")

    def run(self, random):
        view, self.has_log = self.project.run(**FLAGS), True
        assert view.phase == "finished", view.ended or view.paused

    def order(self, action, name, comment):
        try:
            self.project.order(action, name, comment=comment)
        except Refusal:
            return False
        return True

    def on_host(self, act):
        repository = Repository(self.project.root)

        async def hosted():
            async with local_host(repository, load_settings(repository.root, {}), fleet_in_process) as host:
                await tell_of_reverts(repository, host.bus, await host.latest())
                return await act(host)

        return asyncio.run(hosted())

    def _newest(self, *shape):
        return self.project.git("log", "-1", "--no-merges", *shape, f"main..{BRANCH}", "--", "f*x")

    def newest_work(self):
        return self._newest("--format=", "--name-only")

    def force_out(self, name, pushed, random):
        self.project.git("branch", "--force", BRANCH, self._newest("--format=%P"))
        root = self.project.root

        async def one_round():
            async with local_host(Repository(root), load_settings(root, FLAGS), fleet_in_process) as host:
                await host.submit(await asyncio.to_thread(the_list, None, root, BRANCH))
                await drop_taken_out(host, [name], pushed)
                return await host.follow(Recorder())

        assert asyncio.run(one_round()).phase == "finished"

    def take(self, how):
        git = self.project.git
        if how == "merge":
            git("merge", "-q", "--no-edit", BRANCH)
        elif how == "squash":
            git("merge", "-q", "--squash", BRANCH)
            self.project.commit({"README.md": f"Tidied at {git('rev-parse', 'HEAD')}\n"}, message="Take the night")
        else:
            git("checkout", "-q", "--detach", BRANCH)
            git("-c", "user.name=Rebaser", "rebase", "-q", "--force-rebase", "-X", "theirs", "main")
            git("checkout", "-q", "-B", "main")

    def revert(self, file):
        """With `git revert` where the feature has commits of its own, and by hand after a squash."""
        git = self.project.git
        history = git("log", "--format=%H %(trailers:key=Greenline-Feature,valueonly,separator=)", "--", file)
        rows = [row.split() for row in history.splitlines()]
        if all(row[1:] for row in rows):
            git("revert", "--no-edit", *(row[0] for row in rows))
        else:
            git("rm", "-q", file)
            self.project.commit(message="Take it out")

    def commit(self, file):
        self.project.commit({file: "mine\n"}, message=f"Note {file}")

    def last_note(self):
        subject = self.project.git("log", "-1", "--format=%s")
        return subject.removeprefix("Note ") if subject.startswith("Note ") else None

    def amend(self, old, file):
        self.project.git("mv", old, file)
        self.project.git("commit", "-q", "--amend", "-m", f"Note {file}")

    def clone(self):
        origin, self.has_log = self.project.root, False
        self.project = Project(origin.with_name(f"{origin.name}+"))
        self.project.git("pull", "-q", origin.as_uri(), "main")
        self.project.git("fetch", "-q", origin.as_uri(), f"{BRANCH}:{BRANCH}")

    def states(self):
        root = self.project.root
        _, status = asyncio.run(_look(Target(root, None, None, None)))
        planned = as_far_as_built(the_list(None, root, BRANCH), root, BRANCH)
        return {
            "status": {each["id"]: shown_as(each) for each in status["features"]},
            "plan": {feature.id: shown_as(feature.native()) for feature in planned.features},
        }

    def files(self):
        made = (name for name in self.project.files() if re.fullmatch(r"f\d+x", name))
        return {name: len(self.project.show(name).splitlines()) for name in made}

    def check_settled(self, history, story):
        wishes, repository = history.wishes, Repository(self.project.root)
        settings = load_settings(repository.root, {})

        async def cards():
            async with local_session(repository, BRANCH, None) as session:
                await (batches := Batches(session.bus)).catch_up()
                board = await batches.board(session.view.id)
                return (await page_data(Intake(batches, settings, repository, None), board, 0))["features"]

        on_page = {c["id"]: ON_THE_PAGE.get(c["shown"], c["shown"]) for c in asyncio.run(cards()) if c["id"] in wishes}
        assert on_page == {name: wish.shown.partition(",")[0] for name, wish in wishes.items()}, story
        landed = {name for name, wish in wishes.items() if wish.state == "landed"}
        verdicts = asyncio.run(audit(repository, settings, BRANCH, rerun=False))
        assert [each for each in verdicts if each.bad] == [], story
        assert {each.feature for each in verdicts if each.verdict in ("verified", "rerun")} & set(wishes) == landed, (
            story
        )
        assert set(re.findall(r"\[x\] (F\d)", self.project.show("TODO.md"))) == landed, story


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 9))])
def test_the_branch_status_plan_the_page_and_audit_show_what_the_user_asked_for(project, seed):
    History(Git(project), seed).play(24 if seed else 14)
