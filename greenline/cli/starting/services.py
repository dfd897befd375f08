"""The services that `init` proposes, from Compose, a Procfile, and the files of Playwright and of web frameworks."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ValidationError

from greenline.cli.starting import toml_text
from greenline.cli.starting.toolchains import MANIFESTS
from greenline.cli.starting.working_files import WorkingFiles, table_in
from greenline.cli.text import one_line
from greenline.git.store import Store
from greenline.settings import Service, Settings
from greenline.workspace.services import ServiceFailed
from greenline.workspace.workspace import borrow

_COMPOSE = ("*compose*.yml", "*compose*.yaml")
_PYTHON_SETTINGS = ("settings.py", "*/settings.py", "*/settings/*.py", "config.py", "*/config.py")
_ENV_FILES = (".env", ".env.*", "*/.env", "*/.env.*")
_IMAGES = {"db": r"(.*/)?(postgres|postgis|pgvector)", "cache": r"(.*/)?(redis|valkey)"}
_ASKS_FOR_POSTGRES = re.compile(r"""(?m)^[^#\n]*(db\.backends\.postg|postgres(ql)?(\+\w+)?://|= *"postgresql")""")
_ASKS_FOR_REDIS = re.compile(r"(?m)^[^#\n]*redis://")
_NOT_THE_APP = re.compile(r"(^|/)(tests?|docs?|examples?|node_modules)/")
_PARTS = {"HOST": "HOST", "SERVER": "HOST", "PORT": "PORT", "USER": "USER", "USERNAME": "USER"}
_PARTS |= {"PASSWORD": "PASSWORD", "DB": "DATABASE", "NAME": "DATABASE"}
_NAMES_A_PART = re.compile(rf"\b(?:POSTGRES|DB|DATABASE)_({'|'.join(_PARTS)})\b")
_PORT = 5000  # a Procfile's $PORT
_FASTAPI_DEV = {"FASTAPI_ENV": "development"}  # as `fastapi dev` sets it


@dataclass
class Proposal:
    services: dict[str, Service] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, Service] = field(default_factory=dict)  # those that did not start

    def added_to(self, settings: Settings) -> Settings:
        return settings.but(services=self.services, env=self.env)

    def as_toml(self) -> str:
        tables = [_table(name, service) for name, service in self.services.items()]
        for name, service in self.left_out.items():
            commented = "".join(f"# {line}\n" for line in _table(name, service).splitlines())
            tables.append(f"# This failed in a clean checkout. Mend it, and try `greenline doctor`:\n{commented}")
        if self.env:
            tables.append(toml_text.table("env", self.env))
        heading = f"# {Settings.model_fields['services'].description}\n"
        return f"\n{heading}" + "\n".join(tables) if tables else ""


def _table(name: str, service: Service) -> str:
    return toml_text.table(f"services.{name}", service.model_dump(exclude_defaults=True))


def propose(files: WorkingFiles, python_folders: list[str]) -> Proposal:
    """`python_folders` are those in which the set-up makes a `.venv`."""
    app = _App(files, python_folders)
    proposal, migration = Proposal(), app.migration()
    if app.has_image("db") or _ASKS_FOR_POSTGRES.search(app.settings_text):
        proposal.services["db"] = Service(use="postgres", run=migration)
        proposal.env |= app.database_variables()
        migration = None
    if app.has_image("cache") or _ASKS_FOR_REDIS.search(app.settings_text):
        proposal.services["cache"] = Service(use="redis")
    if server := app.server():
        is_due = migration and migration.rpartition(" && ")[2] not in server.command
        run = f"({migration}) && {server.command}" if is_due else server.command
        proposal.services["web"] = Service(run=run, ready=server.address, after=tuple(proposal.services))
        proposal.env |= server.env
    for name, service, config in app.playwright_servers():
        if service.ready not in (each.ready for each in proposal.services.values()):
            proposal.services[name] = service.but(after=tuple(proposal.services))
        if "process.env.CI" in config:  # or Playwright would refuse the server that runs already
            proposal.env["CI"] = ""
    return proposal


class _Server(NamedTuple):
    command: str
    address: str
    env: dict[str, str]


class _App:
    def __init__(self, files: WorkingFiles, python_folders: list[str]) -> None:
        self._files, self._python_folders = files, python_folders
        holding_settings = self._own(*_PYTHON_SETTINGS, *_ENV_FILES, "*alembic.ini", "*schema.prisma")
        self.settings_text = "\n".join(map(files.text, holding_settings))
        self._procfile = dict(re.findall(r"(?m)^(\w+): *(.*\S)", files.text("Procfile")))
        self._manage = next(iter(self._own("manage.py", "*/manage.py")), None)

    def _own(self, *patterns: str) -> list[str]:
        """Return the matching files of the app itself, the shallowest first."""
        found = (name for name in self._files.matching(*patterns) if not _NOT_THE_APP.search(name))
        return sorted(found, key=lambda name: name.count("/"))

    def _at(self, folder: str, command: str) -> str:
        """Return the command as it runs in a folder, with the virtual environment that serves that folder."""
        around = [each for each in self._python_folders if not each or f"{folder}/".startswith(f"{each}/")]
        activate = around and f". {shlex.quote(posixpath.join(max(around, key=len), '.venv/bin/activate'))}"
        return " && ".join(str(step) for step in (activate, folder and f"cd {shlex.quote(folder)}", command) if step)

    def has_image(self, name: str) -> bool:
        tables = (self._files.table(path, "services") for path in self._own(*_COMPOSE))
        images = (table_in(service).get("image") for table in tables for service in table.values())
        return any(re.match(_IMAGES[name], image) for image in images if isinstance(image, str))

    def database_variables(self) -> dict[str, str]:
        """Return the project's own names for the parts of its database's address."""
        found = {match[0]: f"$PG{_PARTS[match[1]]}" for match in _NAMES_A_PART.finditer(self.settings_text)}
        wholes = re.findall(r"""(?:['"]|^)(SQLALCHEMY_DATABASE_UR[IL]|DATABASE_URI)['"=]""", self.settings_text, re.M)
        return found | dict.fromkeys(wholes, "$DATABASE_URL")

    def migration(self) -> str | None:
        if "release" in self._procfile:
            return self._at("", self._procfile["release"])
        if self._manage:
            return self._at(posixpath.dirname(self._manage), "python manage.py migrate")
        for path in self._own("*alembic.ini"):
            folder = posixpath.dirname(path)
            if posixpath.basename(folder) == "migrations":  # where Flask-Migrate keeps it
                return self._at(posixpath.dirname(folder), "flask db upgrade")
            for script in self._files.within(folder).matching("prestart.sh", "scripts/prestart.sh"):
                return self._at(folder, f"bash {script}")  # it also makes the first user
            return self._at(folder, "alembic upgrade head")
        return "npx prisma migrate deploy" if "prisma/schema.prisma" in self._files else None

    def server(self) -> _Server | None:
        """Return what serves the app."""
        if web := self._procfile.get("web"):
            return _Server(self._at("", f"export PORT={_PORT} && {web}"), f"http://127.0.0.1:{_PORT}", {})
        if self._manage:
            command = self._at(posixpath.dirname(self._manage), "python manage.py runserver --noreload")
            return _Server(command, "http://127.0.0.1:8000", {})
        for path in self._own("main.py", "*/main.py", "app.py", "*/app.py"):
            if app := re.search(r"(?m)^(\w+)(?:: \w+)? = FastAPI\(", self._files.text(path)):
                folder, module = self._as_module(path)
                command = self._at(folder, shlex.join(["uvicorn", f"{module}:{app[1]}"]))
                return _Server(command, "http://127.0.0.1:8000/docs", _FASTAPI_DEV)
        return None

    def _as_module(self, path: str) -> tuple[str, str]:
        """Return the nearest folder with a manifest, and the name by which the file is imported from there."""
        folder = posixpath.dirname(path)
        while folder and not self._files.within(folder).matching(*MANIFESTS):
            folder = posixpath.dirname(folder)
        return folder, path.removeprefix(f"{folder}/").removesuffix(".py").replace("/", ".")

    def playwright_servers(self) -> Iterator[tuple[str, Service, str]]:
        """Yield the servers that Playwright would take as they run. It starts and stops any other by itself."""
        for number, path in enumerate(self._own("*playwright.config.*")):
            whole = re.sub(r"(?m)^\s*//.*", "", self._files.text(path))
            config = _with_constants(whole.partition("webServer")[2], whole)
            command = re.search(r"""\bcommand: *(['"])(.+?)\1""", config)
            place = re.search(r"""\burl: *['"`]([^$]+?)['"`]|\bport: *(\d+)""", config)
            reuse = re.search(r"reuseExistingServer: *(true|!process\.env\.CI)", config)
            if command and place and reuse:
                folder = posixpath.dirname(path)
                run = f"cd {shlex.quote(folder)} && {command[2]}" if folder else command[2]
                try:
                    service = Service(run=run, ready=place[1] or f"http://localhost:{place[2]}")
                except ValidationError:  # it is on another machine
                    continue
                yield f"frontend{number or ''}", service, reuse[0]


def _with_constants(part: str, script: str) -> str:
    """Return a part of a script, with each constant's value in place of its name. No variable counts as set."""
    constants = re.findall(r"(?m)^const (\w+) = (?:process\.env\.\w+ *(?:\?\?|\|\|) *)?(.+?);?$", script)
    for name, value in reversed(constants):  # a later one may be built from an earlier one
        part = value.strip("'\"`").join(part.split(f"${{{name}}}"))
        part = f": {value}".join(re.split(rf": *{name}\b", part))
    return part


async def keep_working(store: Store, settings: Settings, proposal: Proposal, say: Callable[[str], None]) -> None:
    """Start the services in a clean checkout, and leave out each that fails. A server is tried without its data too."""
    while proposal.services:
        async with borrow(store, proposal.added_to(settings), "gate") as workspace:
            if await workspace.checkout(store.source.head.commit):
                return None
            try:
                await workspace.run("true", beside="services")
                return say(f"  kept       the services {', '.join(proposal.services)}")
            except ServiceFailed as why:
                said = why.log.rpartition("\n")[2]
                say(f"  left out   {one_line(str(why), 300)}" + (said and f"\n               {one_line(said, 160)}"))
                _leave_out(proposal, why.name)


def _leave_out(proposal: Proposal, name: str) -> None:
    service = proposal.services[name]
    proposal.left_out.setdefault(name, service)
    if service.use and service.run:
        proposal.services[name] = service.but(run=None)
        return
    proposal.services = {
        other: each.but(after=tuple(first for first in each.after if first != name))
        for other, each in proposal.services.items()
        if other != name
    }
    if service.use == "postgres":
        proposal.env = {variable: value for variable, value in proposal.env.items() if "$" not in value}
