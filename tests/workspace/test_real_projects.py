"""Projects with real dependencies, which these tests download."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.project import feature, need, shell_agent, writes
from tests.workspace.helpers import contents, with_and_without_sandbox

pytestmark = pytest.mark.slow

PYPROJECT = """
    [build-system]
    requires = ["setuptools"]
    build-backend = "setuptools.build_meta"
    [project]
    name = "shop"
    version = "1"
    dependencies = [%s]
"""
DJANGO = {
    ".gitignore": ".venv\n.env\n",
    "pyproject.toml": PYPROJECT % '"django", "psycopg[binary]"',
    "manage.py": """
        import os
        from django.core.management import execute_from_command_line
        os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
        execute_from_command_line()
    """,
    "src/shop/__init__.py": "",
    "src/shop/settings.py": """
        import os
        ENV = dict(line.strip().split("=") for line in open(".env"))
        SECRET_KEY = "for tests"
        INSTALLED_APPS = ["shop"]
        DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
        DATABASES = {"default": {
            "ENGINE": "django.db.backends.postgresql", "HOST": "localhost", "PORT": ENV["PORT"], "USER": "shop",
            "NAME": "postgres", "TEST": {"NAME": f"test_{os.environ['GREENLINE_SLOT']}"},
        }}
    """,
    "src/shop/models.py": """
        from django.db import models
        class Order(models.Model):
            cents = models.IntegerField()
    """,
    "tests/__init__.py": "",
}
ORDER_TEST = """
    from django.test import TestCase
    from shop.models import Order
    class Test(TestCase):
        def test_it(self):
            from shop.{name} import {name}
            Order.objects.bulk_create([Order(cents=2), Order(cents=5)])
            self.assertEqual({name}(), {expected})
"""
ORDER_CODE = """
    from django.db.models import {kind}
    from shop.models import Order
    def {name}():
        return Order.objects.aggregate(it={kind}("cents"))["it"]
"""


def succeed(*argv, **options):
    done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout.strip()


def assert_all_pass(view):
    assert view.exit_code == 0, (view.ended, [each.blocker for each in view.features.values()])


@pytest.fixture
def postgres():
    """The port of a server of this test's own."""
    need("pg_config")
    programs = Path(succeed("pg_config", "--bindir"))
    need(str(programs / "initdb"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        options = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        succeed(programs / "initdb", "--no-sync", "--auth=trust", "--username=shop", "data", **options)
        control = (programs / "pg_ctl", "--pgdata=data", "--log=log", "--wait")
        succeed(*control, "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F", "start", **options)
        stack.callback(succeed, *control, "--mode=immediate", "stop", **options)
        yield port


@with_and_without_sandbox
def test_a_django_project_is_built_against_a_local_postgresql(mode, project, postgres):
    wanted = {"total": ("Sum", 7), "largest": ("Max", 5)}
    tests = {f"tests/test_{name}.py": ORDER_TEST.format(name=name, expected=n) for name, (_, n) in wanted.items()}
    features = [feature(name, f".venv/bin/python manage.py test --noinput tests.test_{name}") for name in wanted]
    project.commit(DJANGO | tests, features).write({".env": f"PORT={postgres}\n"})
    succeed(sys.executable, "-m", "venv", ".venv", cwd=project.root)
    succeed(".venv/bin/pip", "install", "--no-compile", "-e", ".", cwd=project.root)
    before = contents(project.root / ".venv")
    code = {n: writes({f"src/shop/{n}.py": ORDER_CODE.format(name=n, kind=kind)}) for n, (kind, _) in wanted.items()}
    assert_all_pass(project.run(agent_cmd=shell_agent(**code), forward_ports=[postgres], copy_files=[".env"]))
    assert sorted(project.landed()) == sorted(wanted)
    assert contents(project.root / ".venv") == before


@pytest.mark.parametrize("setup", [None, "pnpm install --frozen-lockfile"])
def test_a_pnpm_workspace_tests_the_candidates_packages(mode, project, tmp_path_factory, monkeypatch, setup):
    need("npm")
    tools = tmp_path_factory.mktemp("pnpm")
    succeed("npm", "install", "--global", "--no-audit", "--no-fund", "--prefix", tools, "pnpm@10")
    monkeypatch.setenv("PATH", f"{tools}/bin:{os.environ['PATH']}")
    app = {"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"lib": "workspace:*"}}
    files = {
        ".gitignore": "node_modules\n",
        "package.json": json.dumps({"private": True}),
        "pnpm-workspace.yaml": "packages: [packages/*]\n",
        "packages/lib/package.json": json.dumps({"name": "lib", "version": "1.0.0", "dependencies": {"ms": "2.1.3"}}),
        "packages/lib/index.js": "",
        "packages/app/package.json": json.dumps(app),
        "packages/app/app.test.js": """
            require("node:test")("seconds", () => require("node:assert").equal(require("lib").seconds("2m"), 120));
        """,
    }
    project.write(files)
    succeed("pnpm", "install", "--store-dir", tools / "store", cwd=project.root)
    project.commit(features=[feature("A", "pnpm --filter app test")])
    before = contents(project.root / "node_modules")
    agent = writes({"packages/lib/index.js": 'exports.seconds = (text) => require("ms")(text) / 1000;\n'})
    assert_all_pass(project.run(agent_cmd=agent, setup=setup))
    assert contents(project.root / "node_modules") == before


@pytest.mark.parametrize(
    ("setup", "python"),
    [("python -m venv .venv && .venv/bin/pip install -q -e .", ".venv/bin/python"), ("uv sync", "uv run python")],
    ids=["pip", "uv"],
)
def test_a_dependency_that_an_agent_adds_is_installed_by_the_set_up(mode, project, setup, python):
    need(setup.split()[0])
    files = {"pyproject.toml": PYPROJECT % "", "src/shop/__init__.py": ""}
    project.commit(files, [feature("A", f"{python} -c 'from shop import six'")])
    agent = writes({"pyproject.toml": PYPROJECT % '"six"', "src/shop/__init__.py": "import six\n"})
    assert_all_pass(project.run(agent_cmd=agent, setup=setup, max_fixes=0))
    assert not {name for name in project.files() if name.startswith(".venv")}
    assert ("uv.lock" in project.files()) == (setup == "uv sync")
