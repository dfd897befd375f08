"""A stand-in for GitHub on loopback. Every request and reply must fit GitHub's own OpenAPI description."""

import hashlib
import itertools
import json
import re
import subprocess
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from jsonschema import Draft4Validator

TOKEN = "ghp_a-token-for-tests"
PAGE = 2
NOT_ACCESSIBLE = {"message": "Resource not accessible by personal access token"}
REPO = "/repos/{owner}/{repo}"


@cache
def description(path):
    def nullable(node):
        """OpenAPI 3.0 says so in a word of its own."""
        return {"anyOf": [{"type": "null"}, node]} if node.pop("nullable", False) is True else node

    def hook(node):
        return nullable(node) if isinstance(node.get("nullable"), bool) else node

    return json.loads(path.read_text(), object_hook=hook)


class Api:
    def __init__(self, path):
        self._whole = description(path)

    def resolve(self, node):
        while "$ref" in node:
            parts, node = node["$ref"].split("/")[1:], self._whole
            for part in parts:
                node = node[part]
        return node

    def operation(self, method, template):
        return self._whole["paths"][template][method.lower()]

    def validate(self, value, schema):
        Draft4Validator({"allOf": [schema], "components": self._whole["components"]}).validate(value)

    def _fields(self, schema, otherwise):
        return self.resolve(schema).get("properties", otherwise).keys()

    def filled(self, schema, given=None):
        """The least value that fits the schema, with what is given in it."""
        schema = self.resolve(schema)
        if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            wanted = {dict: "object", str: "string"}.get(type(given))
            fitting = [each for each in choices if self.resolve(each).get("type", wanted) == wanted]
            if isinstance(given, dict):
                fitting = [each for each in fitting if given.keys() <= self._fields(each, given)] or fitting
            return self.filled((fitting or choices[-1:])[0] if given is not None else choices[0], given)
        if schema.get("type") == "object" or "properties" in schema:
            fields, given = schema.get("properties", {}), given or {}
            assert given.keys() <= fields.keys(), f"GitHub sends no {given.keys() - fields.keys()}"
            return {
                name: self.filled(fields.get(name, {}), given.get(name))
                for name in {*schema.get("required", ()), *given}
            }
        if schema.get("type") == "array":
            return [self.filled(schema["items"], item) for item in given or ()]
        if given is not None:
            return given
        return (
            schema["enum"][0]
            if "enum" in schema
            else {"string": "", "integer": 0, "number": 0, "boolean": False}.get(schema.get("type"))
        )


class Refuses(Exception):
    """With a status, a body and perhaps headers."""


class GitHub:
    """It answers as GitHub Enterprise does, under /api/v3. Its git repository is a bare one on this disk."""

    variable, token = "GH_ENTERPRISE_TOKEN", TOKEN
    fine_grained = False  # such a token cannot read checks
    scopes = "repo, workflow"
    may_open = may_read_actions = True

    def __init__(self, described, folder):
        self._api, self._ids = Api(described), itertools.count(100)
        self.owners_address = str(folder / "hosted.git")
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", self.owners_address], check=True)
        self._reviews, self._resolved = [], set()
        self._issues, self._pulls, self._comments, self._lines, self._runs = [], [], [], [], []
        self._events, self._edited = [], {}
        self.refusals, self.faults, self.unchanged = [], [], 0
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"hub": self}))
        self._site = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def _git(self, *args):
        who = ("-c", "user.name=Owner", "-c", "user.email=owner@example.com")
        return subprocess.run(
            ["git", *who, *args], cwd=self.owners_address, capture_output=True, text=True
        ).stdout.strip()

    def _made(self, by, page, **fields):
        number = next(self._ids)
        address = f"{self._site}/owner/project/{page}"
        return {"id": number, "user": {"login": by}, "html_url": address, "created_at": f"{number:09}", **fields}

    # What people do

    def connect(self, project):
        project.git("remote", "add", "origin", address := f"{self._site}/owner/project.git")
        project.git("config", f"url.{self.owners_address}.insteadOf", address)

    def pushed(self):
        assert self._git("rev-parse", "main")

    def issue(self, title, body, by="owner", labelled=True):
        number, labels = len(self._issues) + 1, [{"name": "greenline"}] * labelled
        self._issues.append(
            self._made(by, f"issues/{number}", number=number, title=title, body=body, labels=labels, state="open")
        )
        self.label_again(number)
        return str(number)

    def _happened(self, number, event, **fields):
        self._events.append((number, {"event": event, "created_at": f"{next(self._ids):09}", **fields}))

    def label_again(self, number):
        self._happened(number, "labeled", label={"name": "greenline", "color": "00aa00"})

    def edit(self, number, by, **fields):
        if "title" in fields:
            self._happened(number, "renamed", rename={"from": self._issues[number - 1]["title"], "to": fields["title"]})
        if "body" in fields:
            self._edited[number] = f"{next(self._ids):09}"
        self._issues[number - 1].update(fields)

    def pulls(self):
        for pull in self._pulls:
            if pull["state"] == "open":
                pull["head"]["sha"] = self._git("rev-parse", pull["head"]["ref"])
                self._git("update-ref", f"refs/pull/{pull['number']}/head", pull["head"]["sha"])
        return self._pulls

    def seen(self, commit):
        assert self.pulls()[-1]["head"]["sha"] == commit
        return self._pulls[-1]

    def comment(self, pull, text, by="owner"):
        self._comments.append((pull["number"], self._made(by, f"pull/{pull['number']}", body=text)))
        return self._comments[-1][1]

    def line_comment(self, pull, path, line, text, by="owner", **more):
        where = {"path": path, "original_line": line, "original_commit_id": pull["head"]["sha"], "side": "RIGHT"}
        self._lines.append((pull["number"], self._made(by, f"pull/{pull['number']}", body=text, **where, **more)))
        return self._lines[-1][1]

    def review(self, pull, verdict, text, lines=()):
        state = {"REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}.get(verdict, verdict)
        review = self._made("owner", f"pull/{pull['number']}", body=text, state=state)
        review["submitted_at"] = review.pop("created_at")
        self._reviews.append((pull["number"], review))
        for line in lines:
            self.line_comment(pull, *line, pull_request_review_id=review["id"])
        return review

    def dismiss(self, pull, review):
        review["state"] = "DISMISSED"

    def resolve(self, first):
        self._resolved.add(first["id"])

    def change(self, pull, **fields):
        self.pulls()
        pull.update(fields)

    def fail(self, commit, text, name="lint", conclusion="failure"):
        run = {"id": next(self._ids), "name": name, "head_sha": commit, "conclusion": conclusion}
        self._runs.append((run | {"app": {"slug": "github-actions"}}, text))

    def replies(self, pull):
        ours = [each for number, each in (*self._comments, *self._lines) if number == pull["number"]]
        return [each["body"] for each in sorted(ours, key=lambda each: each["id"]) if each["user"]["login"] == "bot"]

    def squash(self, pull):
        tree = self._git("merge-tree", "--write-tree", "main", pull["head"]["ref"])
        self._git("update-ref", "refs/heads/main", self._git("commit-tree", "-p", "main", "-m", pull["title"], tree))
        for number in (pull["number"], *map(int, re.findall(r"(?im)^closes #(\d+)", pull["body"]))):
            self._issues[number - 1]["state"] = "closed"
        pull.update(state="closed", merged_at="2026-01-01T00:00:00Z")

    # The API

    def _routes(self):
        def of(items, number):
            return [each for owner, each in items if owner == int(number)]

        def pull(number):
            return next(each for each in self.pulls() if each["number"] == int(number))

        def permission(query, body, user):
            return {"permission": {"owner": "admin", "bot": "write"}.get(user, "read"), "role_name": ""}

        def issues(query, body):
            labelled = (each for each in self._issues if {"name": query["labels"]} in each["labels"])
            return [each for each in labelled if each["state"] == query["state"]][::-1]

        def log(query, body, job):
            raise Refuses(302, None, {"Location": f"{self._site}/logs/{job}"})

        def reply(query, body, number, thread):
            return self.line_comment(pull(number), "", 1, body["body"], by="bot", in_reply_to_id=int(thread))

        def check_runs(query, body, commit):
            if self.fine_grained:
                raise Refuses(403, NOT_ACCESSIBLE)
            return {"check_runs": [run for run, _ in self._runs if run["head_sha"] == commit]}

        def workflow_runs(query, body):
            if not self.may_read_actions:
                raise Refuses(403, NOT_ACCESSIBLE)
            runs = [run for run, _ in self._runs if run["head_sha"] == query["head_sha"]]
            return {"workflow_runs": [{"id": run["id"]} for run in reversed(runs)]}

        def jobs(query, body, number):
            run = next(run for run, _ in self._runs if run["id"] == int(number))
            return {"jobs": [{name: run[name] for name in ("id", "name", "conclusion")}]}

        return {
            ("GET", ""): lambda query, body: {"default_branch": "main"},
            ("GET", "/actions/runs"): workflow_runs,
            ("GET", "/actions/runs/{run_id}/jobs"): jobs,
            ("GET", "/collaborators/{username}/permission"): permission,
            ("GET", "/issues"): issues,
            ("GET", "/issues/{issue_number}/events"): lambda query, body, number: of(self._events, number),
            ("GET", "/pulls"): lambda query, body: [each for each in self.pulls() if each["state"] == query["state"]],
            ("POST", "/pulls"): self._open,
            ("GET", "/pulls/{pull_number}"): lambda query, body, number: pull(number),
            ("PATCH", "/pulls/{pull_number}"): lambda query, body, number: pull(number).update(body) or pull(number),
            ("GET", "/pulls/{pull_number}/reviews"): lambda query, body, number: of(self._reviews, number),
            ("GET", "/pulls/{pull_number}/comments"): lambda query, body, number: of(self._lines, number),
            ("POST", "/pulls/{pull_number}/comments/{comment_id}/replies"): reply,
            ("GET", "/issues/{issue_number}/comments"): lambda query, body, number: of(self._comments, number),
            ("POST", "/issues/{issue_number}/comments"): lambda _, body, n: self.comment(pull(n), body["body"], "bot"),
            ("GET", "/commits/{ref}/status"): lambda query, body, commit: {},
            ("GET", "/commits/{ref}/check-runs"): check_runs,
            ("GET", "/actions/jobs/{job_id}/logs"): log,
        }

    def _open(self, query, body):
        if not self.may_open:
            raise Refuses(403, NOT_ACCESSIBLE)
        if body["head"] == body["base"]:
            raise Refuses(422, invalid("No commits between main and main"))
        if any(each["state"] == "open" and each["head"]["ref"] == body["head"] for each in self._pulls):
            raise Refuses(422, invalid("A pull request already exists"))
        assert len(body["body"]) <= 65_536
        number = int(self.issue(body["title"], "", "bot"))
        self._issues[-1]["pull_request"] = {"url": "a pull request"}
        ends = {end: {"ref": body[end], "repo": {"id": 1}} for end in ("head", "base")}
        fields = {name: body[name] for name in ("title", "body", "draft")}
        self._pulls.append(
            self._made("bot", f"pull/{number}", number=number, node_id=f"PR_{number}", state="open", **fields, **ends)
        )
        return self.pulls()[-1]

    def answer(self, method, target, headers, body):
        """Returns the status, the body and headers."""
        path, query = urlsplit(target).path, dict(parse_qsl(urlsplit(target).query))
        if path.startswith("/logs/"):
            return 200, next(text for run, text in self._runs if str(run["id"]) == path[6:]), {}
        if not path.startswith(("/api/v3/", "/api/graphql")):
            return 404, "", {}
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Requires authentication"}, {}
        if path == "/api/graphql" and "lastEditedAt" in body["query"]:
            issue = {"lastEditedAt": self._edited.get(body["variables"]["number"])}
            return 200, {"data": {"repository": {"issue": issue}}}, {}
        if path == "/api/graphql" and "reviewThreads" in body["query"]:
            return 200, {"data": {"repository": {"pullRequest": self._threads(**body["variables"])}}}, {}
        if path == "/api/graphql":
            pull = next(each for each in self._pulls if each["node_id"] == body["variables"]["id"])
            pull["draft"] = {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}[
                re.search(r"{ (\w+)\(", body["query"])[1]
            ]
            return 200, {"data": {}}, {}
        assert headers["X-GitHub-Api-Version"]
        for (verb, template), route in self._routes().items():
            if verb == method and (
                found := re.fullmatch(re.sub(r"{\w+}", "([^/]+)", f"/api/v3{REPO}{template}"), path)
            ):
                return self._checked(self._api.operation(method, REPO + template), route, found, query, body, method)
        raise AssertionError(f"{method} {path} is no route of the stand-in")

    def _threads(self, owner, name, number, after):
        firsts = [each["id"] for pull, each in self._lines if pull == number and "in_reply_to_id" not in each]
        end = int(after or 0) + PAGE
        nodes = [
            {"isResolved": first in self._resolved, "comments": {"nodes": [{"fullDatabaseId": str(first)}]}}
            for first in firsts[end - PAGE : end]
        ]
        return {
            "reviewThreads": {"nodes": nodes, "pageInfo": {"hasNextPage": end < len(firsts), "endCursor": str(end)}}
        }

    def _checked(self, operation, route, found, query, body, method):
        api, headers = self._api, {} if self.fine_grained else {"X-OAuth-Scopes": self.scopes}
        parameters = {each["name"]: each for each in map(api.resolve, operation.get("parameters", ()))}
        for name, value in query.items():
            assert parameters[name]["in"] == "query"
            api.validate(int(value) if name in ("page", "per_page") else value, parameters[name]["schema"])
        if body is not None:
            schema = api.resolve(operation["requestBody"])["content"]["application/json"]["schema"]
            assert body.keys() <= api.resolve(schema)["properties"].keys()
            api.validate(body, schema)
        try:
            if self.refusals and self.refusals[0][0] == method:
                raise Refuses(*self.refusals.pop(0)[1:])
            status, value = int(min(operation["responses"])), route(query, body, *found.groups()[2:])
        except Refuses as refusal:
            status, value, headers = [*refusal.args, {}][:3]
        if isinstance(value, list):
            page = int(query.get("page", 1))
            if value[page * PAGE :]:
                headers["Link"] = (
                    f'<{self._site}/api/v3/repositories/1/x?{urlencode(query | {"page": page + 1})}>; rel="next"'
                )
            value = value[(page - 1) * PAGE : page * PAGE]
        if value is not None:
            # Limits are described once for the whole API, with the body of any other error.
            response = api.resolve(
                operation["responses"].get(str(status), {"$ref": "#/components/responses/forbidden"})
            )
            schema = response["content"]["application/json"]["schema"]
            api.validate(value := api.filled(schema, value), schema)
        return status, value, headers


def invalid(why):
    return {"message": "Validation Failed", "errors": [{"code": "custom", "message": why}]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, value, headers = self.hub.answer(self.command, self.path, self.headers, json.loads(sent or "null"))
        except Exception as fault:
            self.hub.faults.append(f"{self.command} {self.path}: {fault!r:.500}")
            status, value, headers = 400, {"message": self.hub.faults[-1]}, {}
        body = (value if isinstance(value, str) else json.dumps(value, sort_keys=True)).encode()
        tag = f'"{hashlib.sha256(body).hexdigest()}"'  # as on GitHub, it does not cover Link
        if status == 200 and self.headers.get("If-None-Match") == tag:
            status, body, self.hub.unchanged = 304, b"", self.hub.unchanged + 1
        self.send_response(status)
        for name, text in (headers | {"ETag": tag, "Content-Length": len(body)}).items():
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_GET

    def log_message(self, *args):
        pass
