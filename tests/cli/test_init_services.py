"""The services that `init` proposes."""

import tomllib

import pytest

from greenline.cli.starting.services import propose
from greenline.cli.starting.working_files import WorkingFiles
from greenline.settings import Settings
from tests.project import need

VENV = ". .venv/bin/activate && "
COMPOSE = "services:\n  a: {image: 'postgres:17'}\n  b: {image: valkey/valkey}\n  c: {build: .}\n"
PLAYWRIGHT = "export default { webServer: { command: 'npm run dev', url: 'http://localhost:5173', %s } }"
CONSTANTS = """const PORT = process.env.PORT || 5173;
const baseURL = process.env.URL ?? `http://localhost:${PORT}`
export default { webServer: { command: 'npm run dev', url: baseURL, reuseExistingServer: true } }"""
FRONTEND = {"frontend": {"run": "cd web && npm run dev", "ready": "http://localhost:5173"}}


@pytest.mark.parametrize(
    ("files", "services", "env"),
    [
        ({"lib.py": "", "tests/settings.py": "ENGINE = 'django.db.backends.postgresql'"}, {}, {}),
        ({"compose.yaml": "services: [broken"}, {}, {}),
        (
            {"compose.yaml": COMPOSE, "api/alembic.ini": "", ".env": "POSTGRES_SERVER=db\nPOSTGRES_DB=app\n"},
            {"db": {"use": "postgres", "run": f"{VENV}cd api && alembic upgrade head"}, "cache": {"use": "redis"}},
            {"POSTGRES_SERVER": "$PGHOST", "POSTGRES_DB": "$PGDATABASE"},
        ),
        (
            {"manage.py": "", "site/settings.py": "{'ENGINE': 'django.db.backends.postgresql', 'N': env('DB_NAME')}"},
            {
                "db": {"use": "postgres", "run": f"{VENV}python manage.py migrate"},
                "web": {
                    "run": f"{VENV}python manage.py runserver --noreload",
                    "ready": "http://127.0.0.1:8000",
                    "after": ["db"],
                },
            },
            {"DB_NAME": "$PGDATABASE"},
        ),
        (
            {"Procfile": "web: gunicorn app:app\nworker: rq worker\n"},
            {"web": {"run": f"{VENV}export PORT=5000 && gunicorn app:app", "ready": "http://127.0.0.1:5000"}},
            {},
        ),
        ({"web/playwright.config.ts": PLAYWRIGHT % "reuseExistingServer: true"}, FRONTEND, {}),
        ({"web/playwright.config.ts": PLAYWRIGHT % "reuseExistingServer: !process.env.CI"}, FRONTEND, {"CI": ""}),
        ({"web/playwright.config.ts": PLAYWRIGHT % ""}, {}, {}),
        ({"web/playwright.config.ts": CONSTANTS}, FRONTEND, {}),
        ({"config.py": "QUEUE = env('REDIS_URL') or 'redis://'"}, {"cache": {"use": "redis"}}, {}),
        (
            {"manage.py": "", "Procfile": "web: python manage.py migrate && serve"},
            {
                "web": {
                    "run": f"{VENV}export PORT=5000 && python manage.py migrate && serve",
                    "ready": "http://127.0.0.1:5000",
                }
            },
            {},
        ),
        (
            {
                **dict.fromkeys(["api/pyproject.toml", "api/alembic.ini", "api/scripts/prestart.sh"], ""),
                "api/shop/main.py": "app = FastAPI()",
            },
            {
                "web": {
                    "run": f"({VENV}cd api && bash scripts/prestart.sh) && {VENV}cd api && uvicorn shop.main:app",
                    "ready": "http://127.0.0.1:8000/docs",
                }
            },
            {"FASTAPI_ENV": "development"},
        ),
    ],
)
def test_services_are_proposed_from_what_the_project_has(project, files, services, env):
    project.write(files)
    written = tomllib.loads(propose(WorkingFiles(project.root, files), [""]).as_toml())
    assert (written.get("services", {}), written.get("env", {})) == (services, env)
    Settings.model_validate(written)


def test_init_keeps_the_services_that_start_and_doctor_starts_them(project):
    need("psql")
    test = "import subprocess\ndef test_table():\n    subprocess.run(['psql', '-c', 'table t'], check=True)\n"
    procfile = "release: psql -c 'create table t ()'\nweb: echo no such module; exit 1\n"
    project.commit({"compose.yml": "services: {db: {image: postgres}}", "Procfile": procfile, "test_db.py": test})
    said = project.cli("init").stdout
    assert "the service web ends with exit 1" in said and "no such module" in said and "(1 test," in said
    config = (project.root / "greenline.toml").read_text()
    assert list(tomllib.loads(config)["services"]) == ["db"] and "# [services.web]" in config
    assert "become ready: db" in project.cli("doctor", "--agent-cmd", "true").stdout


def test_each_step_of_tests_gets_fresh_data_as_it_did_alone(project):
    need("psql")
    test = "import subprocess\ndef test_it():\n    subprocess.run(['psql', '-c', 'create table t ()'], check=True)\n"
    workflow = "on: push\njobs: {a: {steps: [run: pytest test_a.py]}, b: {steps: [run: pytest test_b.py]}}"
    files = {"compose.yml": "services: {db: {image: postgres}}", ".github/workflows/ci.yml": workflow}
    project.commit(files | {"a.py": "", "test_a.py": test, "test_b.py": test}).cli("init")
    assert "passes in a clean checkout (2 tests)" in project.cli("doctor", "--agent-cmd", "true").stdout


def test_beside_a_server_no_test_runs_behind_a_generator(project):
    files = {
        "Procfile": "web: python3 -m http.server $PORT --bind 127.0.0.1\n",
        ".github/workflows/ci.yml": "on: push\njobs: {ci: {steps: [run: make generate, run: make test]}}",
        "Makefile": "generate:\n\tcp schema client\ntest:\n\ttest -f client\n",
    }
    project.commit(files | {"schema": "x", "client": "x"}).cli("init")
    assert tomllib.loads((project.root / "greenline.toml").read_text())["check"] == "make test && make generate"


def test_a_step_that_is_left_out_is_explained_by_its_own_output_and_not_by_the_apps_log(project):
    procfile = "web: echo Error in the log; python3 -m http.server $PORT --bind 127.0.0.1\n"
    project.commit({"Procfile": procfile, "Makefile": "test:\n\t@echo Error of the step; exit 1\n"})
    assert "it fails: Error of the step" in project.cli("init").stdout
