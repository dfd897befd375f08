"""A real Gitea on loopback, and what people do on it."""

import contextlib
import os
import re
import socket
import subprocess
import time

import httpx2

PASSWORD = "a-password-for-tests"
CONFIG = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1000$50
[api]
MAX_RESPONSE_ITEMS = 2
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
"""


@contextlib.contextmanager
def running(program, folder):
    """Yields its address, and a token for each of three accounts."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (config := folder / "app.ini").write_text(CONFIG.format(folder=folder, port=port))
    gitea, env = (
        [program, "--config", config],
        {"PATH": os.environ["PATH"], "HOME": str(folder), "GITEA_WORK_DIR": str(folder)},
    )

    def admin(*args):
        return subprocess.run([*gitea, *args], env=env, capture_output=True, text=True, check=True).stdout

    admin("migrate")
    tokens = {}
    for name in ("owner", "bot", "stranger"):
        who = ("--username", name, "--email", f"{name}@example.com", "--password", PASSWORD)
        who += ("--must-change-password=false",)
        tokens[name] = re.search(r"\b[0-9a-f]{40}\b", admin("admin", "user", "create", *who, "--access-token"))[0]
    with (
        open(folder / "output", "w+") as said,
        subprocess.Popen([*gitea, "web"], env=env, stdout=said, stderr=said) as web,
    ):
        try:
            until(lambda: web.poll() is not None or _listens(port))
            assert web.poll() is None, (folder / "output").read_text()
            yield f"http://127.0.0.1:{port}", tokens
        finally:
            web.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(found):
    """Gitea announces nothing to a client, so it is asked until it has caught up."""
    while not (value := found()):
        time.sleep(0.05)
    return value


class Gitea:
    """A new repository. `bot`, whose token Greenline gets, has write access and no more."""

    def __init__(self, site, tokens, name):
        self._site, self._tokens, self._path = site, tokens, f"/repos/owner/{name}"
        self.variable, self.token, self.owners_token = "GITEA_TOKEN", tokens["bot"], tokens["owner"]
        self._call("POST", "/user/repos", name=name, default_branch="main")
        self._call("PUT", f"{self._path}/collaborators/bot", permission="write")
        self._label = self._call("POST", f"{self._path}/labels", name="greenline", color="#00aa00")["id"]
        self.address = f"{site}/owner/{name}.git"
        self.owners_address = self.address.replace("//", f"//owner:{tokens['owner']}@")

    def connect(self, project):
        project.git("remote", "add", "origin", self.address)

    def _send(self, method, path, by="owner", **body):
        headers = {"Authorization": f"token {self._tokens[by]}"}
        return httpx2.request(
            method, f"{self._site}/api/v1{path}", headers=headers, json=body or None, trust_env=False, timeout=120
        )

    def _call(self, method, path, by="owner", **body):
        response = self._send(method, path, by, **body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def pushed(self):
        until(lambda: not self._call("GET", self._path)["empty"])

    def issue(self, title, body, by="owner", labelled=True):
        number = self._call("POST", f"{self._path}/issues", by, title=title, body=body)["number"]
        if labelled:
            self._call("POST", f"{self._path}/issues/{number}/labels", labels=[self._label])
        return str(number)

    def label_again(self, number):
        self._call("DELETE", f"{self._path}/issues/{number}/labels/{self._label}")
        self._call("POST", f"{self._path}/issues/{number}/labels", labels=[self._label])

    def edit(self, number, by, **fields):
        second = int(time.time())
        until(lambda: int(time.time()) > second)  # Gitea's times are whole seconds
        self._call("PATCH", f"{self._path}/issues/{number}", by, **fields)

    def pulls(self):
        return sorted(self._call("GET", f"{self._path}/pulls?state=all"), key=lambda pull: pull["number"])

    def seen(self, commit):
        """The latest request, once Gitea has noticed the push."""
        return until(lambda: (pull := self.pulls()[-1])["head"]["sha"] == commit and pull)

    def comment(self, pull, text, by="owner"):
        self._call("POST", f"{self._path}/issues/{pull['number']}/comments", by, body=text)

    def line_comment(self, pull, path, line, text, by="owner"):
        comments = [{"path": path, "new_position": line, "body": text}]
        reviews = f"{self._path}/pulls/{pull['number']}/reviews"
        review = self._call("POST", reviews, by, event="COMMENT", comments=comments)
        return self._call("GET", f"{reviews}/{review['id']}/comments")[0]

    def resolve(self, first):
        """Only its pages can do that."""
        with httpx2.Client(base_url=self._site, trust_env=False, timeout=120) as browser:
            browser.post("/user/login", data={"user_name": "owner", "password": PASSWORD})
            page = self._path.removeprefix("/repos")
            browser.get(page)
            form = {"action": "Resolve", "comment_id": first["id"], "origin": "diff"}
            form["_csrf"] = browser.cookies.get("_csrf", "")
            assert browser.post(f"{page}/issues/resolve_conversation", data=form).is_success

    def review(self, pull, verdict, text, lines=()):
        comments = [{"path": path, "new_position": line, "body": body} for path, line, body in lines]
        return self._call(
            "POST", f"{self._path}/pulls/{pull['number']}/reviews", event=verdict, body=text, comments=comments
        )

    def dismiss(self, pull, review):
        self._call("POST", f"{self._path}/pulls/{pull['number']}/reviews/{review['id']}/dismissals", message="No")

    def change(self, pull, **fields):
        self._call("PATCH", f"{self._path}/pulls/{pull['number']}", **fields)

    def fork(self):
        """Gives `bot` a fork, and takes its write access away. Returns the fork's address."""
        self._call("DELETE", f"{self._path}/collaborators/bot")
        return self._call("POST", f"{self._path}/forks", "bot", name=self._path.rpartition("/")[2])["clone_url"]

    def fail(self, commit, text, name="lint", conclusion="failure"):
        self._call("POST", f"{self._path}/statuses/{commit}", state=conclusion, context=name, description=text)

    def fail_job(self, log):
        """Plays a runner of Actions, which takes the job that waits and fails it with this log."""
        headers = {}

        def send(method, **body):
            address = f"{self._site}/api/actions/runner.v1.RunnerService/{method}"
            response = httpx2.post(address, json=body, headers=headers, trust_env=False, timeout=120)
            assert response.is_success, response.text
            return response.json()

        token = self._call("POST", f"{self._path}/actions/runners/registration-token")["token"]
        runner = send("Register", name="runner", token=token, labels=["any"])["runner"]
        headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task, when = until(lambda: send("FetchTask").get("task"))["id"], "2026-01-01T00:00:00Z"
        send("UpdateLog", taskId=task, rows=[{"time": when, "content": log}], noMore=True)
        send("UpdateTask", state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": when})

    def replies(self, pull):
        comments = self._call("GET", f"{self._path}/issues/{pull['number']}/comments")
        return [each["body"] for each in comments if each["body"].startswith("<!--") and each["user"]["login"] == "bot"]

    def squash(self, pull):
        until(lambda: self._send("POST", f"{self._path}/pulls/{pull['number']}/merge", Do="squash").is_success)
        until(lambda: not self._call("GET", f"{self._path}/issues?type=issues&labels=greenline"))
