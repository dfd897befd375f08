"""The git remote behind a pull request: which forge it is, its token, and fetching from it and pushing to it."""

import contextlib
import os
import re
import subprocess
from collections.abc import Callable

import httpx2

from greenline.errors import Refusal, named, suggestion
from greenline.forge.gitea import Gitea
from greenline.forge.github import GitHub
from greenline.forge.protocol import Forge
from greenline.forge.rest import http_client
from greenline.git.command import clean_environment
from greenline.git.repository import Repository
from greenline.secrets.finding import Secret
from greenline.secrets.mask import learn, mask
from greenline.settings import Settings

_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
_TOKENS = (*_ENTERPRISE_TOKENS, *_GITHUB_TOKENS, "GITEA_TOKEN")
WORKFLOW_RIGHT = "Give the token the scope `workflow`, or the permission Workflows, and run again."
_ADDRESS = re.compile(
    r"(?:(?P<web>https?)://(?:[^/]*@)?(?P<site>[^/]+(?:/.+)??)/"
    r"|(?:ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+)?/|(?:[^/]*@)?(?P<short>[^/:]+):/?)"
    r"(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)
_FOR_CREDENTIALS = ("GIT_ASKPASS", "GIT_CONFIG", "GIT_PROXY", "GIT_HTTP")
_ALONE = ("--quiet", "--no-follow-tags", "--recurse-submodules=no")
_HELPER = '!f() { test "$1" = get && printf "username=x-access-token\\npassword=%s\\n" "$FORGE_TOKEN"; }; f'


class GitRemote:
    """Making one takes the forges' tokens out of this process's environment, so that no worker inherits them."""

    def __init__(self, repository: Repository, settings: Settings, tell: Callable[[str], None]) -> None:
        self._tokens = {name: token for name in _TOKENS if (token := os.environ.pop(name, "").strip())}
        learn(Secret(name, token) for name, token in self._tokens.items())
        self._repository, self._options, self._token = repository, list[str](), ""
        own = self.git("branch", "--show-current")
        tracked = self.git("config", "--default", "origin", f"branch.{own}.remote")
        self.name = settings.remote or tracked
        if self.name not in (remotes := self.git("remote").split()):
            cure = (
                suggestion(self.name, remotes) or ". Add it with `git remote add`, or name yours in the setting remote."
            )
            raise Refusal(f"a pull request needs the git remote {self.name}, and there is none{cure}")
        if (address := self._address(self.name, settings)) is None:
            raise Refusal(f"the remote {self.name} is on no forge. Its address should end in OWNER/REPOSITORY.")
        site, name = address
        self.forge, self._token = self._forge(site, name, tell)
        learn([Secret("the forge's token", self._token)])
        # The token serves git too, where that has no credentials in the address or in a header.
        self._options = ["-c", f"credential.{site}.helper=", "-c", f"credential.{site}.helper={_HELPER}"]

        addresses = {remote: self._address(remote, settings) for remote in remotes}
        names = {remote: found[1] for remote, found in addresses.items() if found and found[0] == site}
        parent = self.forge.repository(name).parent.casefold()
        original = next((remote for remote in names if names[remote].casefold() == parent), None)
        if original and not settings.remote:
            self.name, name = original, names[original]
            self.forge, _ = self._forge(site, name, tell)
        self.pushes_to = self._push_remote(own, names)
        self.forge.fork = "" if names[self.pushes_to] == name else names[self.pushes_to]
        upstream = self.git("config", "--default", own, f"branch.{own}.merge").removeprefix("refs/heads/")
        self.default_branch = self.forge.repository(name).default_branch
        self.base = upstream if upstream and self.tips(self.name, upstream) else self.default_branch

    def _push_remote(self, branch: str, names: dict[str, str]) -> str:
        """The remote that git is told to push to, or else `origin` if that is a fork of the request's repository."""
        default = self.git("config", "--default", "", "remote.pushDefault")
        if (chosen := self.git("config", "--default", default, f"branch.{branch}.pushRemote")) in names:
            return chosen
        if self.name != "origin" and "origin" in names:
            parent = self.forge.repository(names["origin"]).parent
            return "origin" if parent.casefold() == names[self.name].casefold() else self.name
        return self.name

    def _address(self, remote: str, settings: Settings) -> tuple[str, str] | None:
        """The forge's site, and OWNER/REPOSITORY."""
        written = self.git("config", "--default", "", f"remote.{remote}.url")
        for address in (self.git("remote", "get-url", remote), written):
            if found := _ADDRESS.fullmatch(address):
                host = (found["host"] or found["short"] or "").replace("ssh.github.com", "github.com")
                site = settings.forge_url or f"{found['web'] or 'https'}://{found['site'] or host}"
                return site.rstrip("/"), found["name"]
        return None

    def _forge(self, site: str, name: str, tell: Callable[[str], None]) -> tuple[Forge, str]:
        """A token goes only to a server that has first answered, without it, as that kind of forge does."""
        try:
            host, url = httpx2.URL(site).host, f"{site}/{name}"
        except httpx2.InvalidURL:
            raise Refusal("the setting forge_url must be an address such as https://git.example.com.") from None
        hosted = host == "github.com" or host.endswith(".ghe.com")
        status, version = (0, {}) if hosted else _probe(f"{site}/api/v1/version")
        if "version" in version or (status in (401, 403) and "GITEA_TOKEN" in self._tokens):
            token = self._require_token(site, self._tokens.get("GITEA_TOKEN"), "Set GITEA_TOKEN")
            return Gitea(url, f"{site}/api/v1", name, token, tell), token
        api = f"https://api.{host}" if hosted else f"{site}/api/v3"
        if not hosted and not _probe(f"{api}/repos/{name}")[1].keys() & {"message", "full_name"}:
            raise Refusal(
                f"{site} answers as neither GitHub, Gitea nor Forgejo. If its pages are at another address, set "
                "forge_url. With any other forge, `greenline report --push REMOTE` pushes and writes the body."
            )
        # GH_TOKEN and GITHUB_TOKEN are github.com's, unless the environment says that they are this server's.
        is_named = host == os.environ.get("GH_HOST") or site == os.environ.get("GITHUB_SERVER_URL")
        variables = (() if hosted else _ENTERPRISE_TOKENS) + (_GITHUB_TOKENS if hosted or is_named else ())
        given = next(filter(None, map(self._tokens.get, variables)), None)
        token = self._require_token(site, given or _login(host), f"Set {variables[0]}, or run `gh auth login`")
        return GitHub(url, api, name, token, tell), token

    @staticmethod
    def _require_token(site: str, token: str | None, cure: str) -> str:
        if not (token and token.isascii() and token.isprintable()):
            raise Refusal(f"a pull request needs a token for {site}. {cure}.")
        return token

    def tips(self, remote: str, pattern: str) -> dict[str, str]:
        """The commits of a remote's branches, by name."""
        rows = self.git("ls-remote", "--", remote, f"refs/heads/{pattern}").splitlines()
        return {ref.removeprefix("refs/heads/"): commit for commit, _, ref in (row.partition("\t") for row in rows)}

    def fetch(self, remote: str, name: str, kind: str = "heads") -> str:
        """Fetches into a ref of our own, so that the user's stay as they are."""
        ref, alone = f"refs/greenline/remote/{name}", ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no")
        self.git("fetch", "--quiet", "--refmap=", *alone, "--", remote, f"+refs/{kind}/{name}:{ref}")
        if any(self._repository.git_dir.glob("objects/pack/*.promisor")):
            # A partial clone got no files with that. Comparing them makes git fetch those that HEAD lacks.
            self.git("diff", "--shortstat", "--no-renames", "HEAD", ref)
        return self.git("rev-parse", ref)

    def require_right_to_push(self, branch: str) -> None:
        """The server checks the login before a dry run ends. The name is one that no branch has."""
        ref = f"HEAD:refs/heads/{branch}-{os.urandom(4).hex()}"
        cure = "Give the token the right to write contents, or make your fork the remote origin."
        refused = f"nothing can be pushed to {self.pushes_to}. {cure}"
        try:
            self.git("push", "--dry-run", "--no-verify", *_ALONE, "--", self.pushes_to, ref)
        except Refusal as refusal:
            raise Refusal(f"{refused} {refusal}") from None
        if not self.forge.may_push():
            raise Refusal(refused)

    def push(self, commit: str, branch: str, replacing: str | None = None) -> None:
        """With `replacing`, the branch may lose commits, but only while it is at just that one."""
        force = f"--force-with-lease=refs/heads/{branch}:{replacing}" if replacing else "--no-force"
        try:
            self.git("push", force, *_ALONE, "--", self.pushes_to, f"{commit}:refs/heads/{branch}")
        except Refusal as refusal:
            if "to create or update workflow" in str(refusal):
                raise Refusal(f"{refusal}\nThe work is kept here. {WORKFLOW_RIGHT}") from None
            raise

    def resolve(self, name: str) -> str | None:
        """The commit that the name stands for, if this repository has it."""
        asked = ("--verify", "--quiet", f"{name}^{{commit}}")
        return self.run("rev-parse", *asked, env={"GIT_NO_LAZY_FETCH": "1"}).stdout.strip() or None

    def subject(self, commit: str) -> str:
        return self.run("show", "--no-patch", "--no-show-signature", "--format=%s", commit, "--").stdout.strip()

    def commits(self, *revisions: str) -> set[str]:
        return set(self.git("rev-list", *revisions).split())

    def is_ancestor(self, old: str, new: str) -> bool:
        return self.run("merge-base", "--is-ancestor", old, new).returncode == 0

    def joined(self, ours: str, theirs: str, what: str) -> str:
        """A commit of the user's that holds both. It is used again, so that a restart sees no new base."""
        if self.is_ancestor(theirs, ours) or self.is_ancestor(ours, theirs):
            return ours if self.is_ancestor(theirs, ours) else theirs
        ref = f"refs/greenline/joined/{what}"
        if (self.resolve(f"{ref}^1"), self.resolve(f"{ref}^2")) == (ours, theirs):
            return self.git("rev-parse", ref)
        merge = self.run("merge-tree", "--write-tree", "--name-only", "--no-messages", ours, theirs)
        tree, *conflicts = merge.stdout.splitlines() or [""]
        if merge.returncode:
            why = (
                f"conflicts with your branch in {named(conflicts)}"
                if conflicts
                else "shares no history with this clone"
            )
            raise Refusal(
                f"{what} on {self.name} {why}. Pull it (with --unshallow, in a shallow clone), and run again."
            )
        when = self.git("show", "--no-patch", "--no-show-signature", "--format=%cI", theirs)
        name = self.git("config", "--default", "Greenline", "user.name")
        email = self.git("config", "--default", "greenline@localhost", "user.email")
        env = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("DATE", when), ("NAME", name), ("EMAIL", email))
        }
        signs = self.git("config", "--type=bool", "--default=false", "commit.gpgsign") == "true"
        signing = "--gpg-sign" if signs else "--no-gpg-sign"
        commit = self.git("commit-tree", signing, "-p", ours, "-p", theirs, "-m", f"Merge {what}", tree, env=env)
        self.git("update-ref", ref, commit)
        return commit

    def git(self, *args: str, env: dict[str, str] | None = None) -> str:
        if (done := self.run(*args, env=env)).returncode:
            said = re.sub(r"//[^/\s]*@", "//", mask(done.stderr.strip()))
            raise Refusal(f"git {args[0]} failed:\n" + "\n".join(said.splitlines()[-12:]))
        return done.stdout.strip()

    def run(self, *args: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
        """The user's own git, with their configuration and hooks."""
        own = clean_environment() | {name: v for name, v in os.environ.items() if name.startswith(_FOR_CREDENTIALS)}
        del own["GIT_NO_LAZY_FETCH"]
        own |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1", "FORGE_TOKEN": self._token} | (env or {})
        command = ["git", *self._options, *args]
        return subprocess.run(
            command, cwd=self._repository.top, env=own, capture_output=True, text=True, errors="replace"
        )


def _probe(address: str) -> tuple[int, dict[str, object]]:
    try:
        with http_client(address, {}) as client:
            response = client.get(address)
    except httpx2.RequestError as error:
        raise Refusal(f"{address} cannot be reached ({error}). If the forge is elsewhere, set forge_url.") from None
    with contextlib.suppress(ValueError, TypeError):
        return response.status_code, dict(response.json())
    return response.status_code, {}


def _login(host: str) -> str | None:
    with contextlib.suppress(OSError):
        return subprocess.run(
            ["gh", "auth", "token", "--hostname", host], capture_output=True, text=True
        ).stdout.strip()
    return None
