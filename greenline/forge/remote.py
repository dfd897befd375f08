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

_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GH_TOKEN", "GITHUB_TOKEN", "GITEA_TOKEN")
_ADDRESS = re.compile(
    r"(?:(?P<web>https?)://(?:[^/]*@)?(?P<site>[^/]+(?:/.+)??)/"
    r"|(?:ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+)?/|(?:[^/]*@)?(?P<short>[^/:]+):/?)"
    r"(?P<name>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)
_FOR_CREDENTIALS = ("GIT_ASKPASS", "GIT_CONFIG", "GIT_PROXY", "GIT_HTTP")
_HELPER = '!f() { test "$1" = get && printf "username=x-access-token\\npassword=%s\\n" "$FORGE_TOKEN"; }; f'


class GitRemote:
    """Making one takes the forges' tokens out of this process's environment, so that no worker inherits them."""

    def __init__(self, repository: Repository, settings: Settings, tell: Callable[[str], None]) -> None:
        self._tokens = {name: token for name in _TOKENS if (token := os.environ.pop(name, "").strip())}
        learn(Secret(name, token) for name, token in self._tokens.items())
        self._repository, self._options, self._token = repository, list[str](), ""
        own = self.git("branch", "--show-current")
        self.name = settings.remote or self.git("config", "--default", "origin", f"branch.{own}.remote")
        if self.name not in (remotes := self.git("remote").split()):
            cure = (
                suggestion(self.name, remotes) or ". Add it with `git remote add`, or name yours in the setting remote."
            )
            raise Refusal(f"a pull request needs the git remote {self.name}, and there is none{cure}")
        site, name = self._address(settings)
        self.forge, self._token = self._forge(site, name, tell)
        learn([Secret("the forge's token", self._token)])
        # The token serves git too, where that has no credentials in the address or in a header.
        self._options = ["-c", f"credential.{site}.helper=", "-c", f"credential.{site}.helper={_HELPER}"]
        upstream = self.git("config", "--default", own, f"branch.{own}.merge").removeprefix("refs/heads/")
        default = self.forge.default_branch()
        self.base = upstream if upstream and self.tips(upstream) else default

    def _address(self, settings: Settings) -> tuple[str, str]:
        """The forge's site, and OWNER/REPOSITORY."""
        for address in (self.git("remote", "get-url", self.name), self.git("config", f"remote.{self.name}.url")):
            if found := _ADDRESS.fullmatch(address):
                host = (found["host"] or found["short"] or "").replace("ssh.github.com", "github.com")
                site = settings.forge_url or f"{found['web'] or 'https'}://{found['site'] or host}"
                return site.rstrip("/"), found["name"]
        raise Refusal(f"the remote {self.name} is on no forge. Its address should end in OWNER/REPOSITORY.")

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
        given = (self._tokens.get(variable) for variable in _TOKENS[2 * hosted : 4])
        token = self._require_token(
            site, next(filter(None, given), None) or _login(host), "Set GH_TOKEN, or run `gh auth login`"
        )
        return GitHub(url, api, name, token, tell), token

    @staticmethod
    def _require_token(site: str, token: str | None, cure: str) -> str:
        if not (token and token.isascii() and token.isprintable()):
            raise Refusal(f"a pull request needs a token for {site}. {cure}.")
        return token

    def tips(self, *patterns: str) -> dict[str, str]:
        """The commits of the remote's branches, by name."""
        rows = self.git("ls-remote", "--", self.name, *(f"refs/heads/{pattern}" for pattern in patterns)).splitlines()
        return {ref.removeprefix("refs/heads/"): commit for commit, _, ref in (row.partition("\t") for row in rows)}

    def fetch(self, branch: str) -> str:
        """Into a ref of our own, so that the user's stay as they are."""
        ref, alone = (
            f"refs/greenline/remote/{branch}",
            ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no"),
        )
        self.git("fetch", "--quiet", "--refmap=", *alone, "--", self.name, f"+refs/heads/{branch}:{ref}")
        return self.git("rev-parse", ref)

    def push(self, commit: str, branch: str) -> None:
        alone = ("--no-force", "--no-follow-tags", "--recurse-submodules=no")
        self.git("push", "--quiet", *alone, "--", self.name, f"{commit}:refs/heads/{branch}")

    def is_ancestor(self, old: str, new: str) -> bool:
        return self.run("merge-base", "--is-ancestor", old, new).returncode == 0

    def joined(self, ours: str, theirs: str, what: str) -> str:
        """A commit that holds both. The same two always give the same one, so a restart sees no new base."""
        if self.is_ancestor(theirs, ours) or self.is_ancestor(ours, theirs):
            return ours if self.is_ancestor(theirs, ours) else theirs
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
        env = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("DATE", when), ("NAME", "Greenline"), ("EMAIL", "greenline@localhost"))
        }
        return self.git("commit-tree", "--no-gpg-sign", "-p", ours, "-p", theirs, "-m", f"Merge {what}", tree, env=env)

    def git(self, *args: str, env: dict[str, str] | None = None) -> str:
        if (done := self.run(*args, env=env)).returncode:
            said = re.sub(r"//[^/\s]*@", "//", mask(done.stderr.strip()))
            raise Refusal(f"git {args[0]} failed:\n" + "\n".join(said.splitlines()[-12:]))
        return done.stdout.strip()

    def run(self, *args: str, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
        """The user's own git, with their configuration and hooks."""
        own = clean_environment() | {name: v for name, v in os.environ.items() if name.startswith(_FOR_CREDENTIALS)}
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
