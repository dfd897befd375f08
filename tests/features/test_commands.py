"""Prose is never run, and a command is never lost. The cases are model-labelled."""

import subprocess

import pytest

from greenline.features.commands import Trust, all_of, command_in
from tests.features.lists import read
from tests.project import feature

COMMANDS = r"""
pytest
true
make
pytest tests/test_a.py::test_b[x-1] -q
pytest -k "login and not slow"
pytest -k works
pytest .
go test ./...
go test ./cmd/... -run TestA/b -count=1
cargo test --test cli parses_empty_input
npm test -- --grep 'shows the fee'
npm run test:unit
make check
python3.12 -m unittest discover -s tests
python -c "import app; assert app.add(1, 2) == 3, 'it is wrong'"
python convert.py 5 km to miles
./todo add buy the milk and eggs | grep -q milk
./check.sh
scripts/verify F1
bin/rails test test/models/loan_test.rb:12
.venv/bin/pytest -x
"$PYTHON" -m pytest
$PYTHON -m pytest
CI=1 NODE_ENV=test npx vitest run
! grep -r TODO src
grep -q the README.md
grep -q works out.txt
grep -qx done F1.txt
grep -q hello, greeting.txt
grep -q 水 notes.txt
test -f a.txt -a -f b.txt
test -f works
test "$(cat n)" = 3
test $(./add 1 2) -eq 3
[ -f a ] && [ ! -f b ]
[[ $(python app.py) == *ok* ]]
(cd web && npm test)
{ make a; make b; } > log
cd web; yarn test
diff <(./app) expected.txt
for f in a b; do test -f $f || exit 1; done
if grep -q x y; then exit 1; fi
set -e; if (make a); then true; fi
sleep 1; echo all is well; test -f a
curl -fsS localhost:8000/health | jq -e .ok
sqlite3 db.sqlite < check.sql
find . -name '*.py' -exec python -m py_compile {} \;
docker compose run --rm app pytest
Rscript tests/run.R
MyTool --self-test
mytool check
mytool run all suites
behave features/login.feature
pytest -q  # it must pass
exit 1
cat a.txt b.txt
git diff --exit-code
uv run ruff check harness tests ay.py
node --test test/add.test.js
sh check.sh a
bash tests/run.sh add remove list
python -m calc add 1 2 | grep -x 3
python -m todo add buy milk && python -m todo list | grep milk
python -m units 5 km to miles
echo hi | ./upper | grep HI
cd reports && make builds
python check.py matches
mix test test/a_test.exs
dotnet test --filter FullyQualifiedName~Loans
./gradlew test --tests '*Loan*'
""".strip().splitlines()
COMMANDS += ["python - <<'EOF'\n# it's fine\nassert True\nEOF", "make a\nmake b", "pytest \\\n  -q"]

PROSE = r"""
Borrow a book, move the clock 30 days on, and read the fee.
Typecheck passes
pytest tests/ passes with 0 failures
pytest passes
pytest -q passes
pytest -q tests/test_a.py exits 0
npm run build succeeds
npm run build && npm test passes
npm test and npm run lint
npm test is green
cargo test green
uv run pytest in backend for health smoke
svelte-check passes
frontend npm run check succeeds
make sure the page loads
go to settings
test the login form
test that it works
find a book by its title
open the app and log in
Run pytest -q
Run `pytest -q` and see it pass
`pytest -q` passes
`app add x` prints `1`
run tests
manual
manual check
unit tests
visual inspection
login page appears
user can log in
rm removes the file
curl localhost:8000/health returns 200
curl -s localhost:8000 -> 200
grep -q fee out.txt returns 0
./init.sh exits 0
./init.sh and confirm it works
python app.py <name>
pytest tests/test_a.py (all green)
GET /api/notes?tag=work
it doesn't crash
tests/test_nodes.py
tests/test_a.py::test_b
tests/test_storage.py cubre los 3 casos anteriores
routes/+error.svelte exists
.github/workflows/ci.yml present with backend, frontend, docker jobs
if the form is empty then an error is shown
for each user a row is shown
1. open the page
"It works"
pnpm check が exit 0
test -f tsconfig.json。tsconfig に strict
pytest 通过
el usuario puede entrar
Проверить вход
""".strip().splitlines()


def test_a_command_is_kept_as_it_is():
    assert [text for text in COMMANDS if command_in(text, Trust.EITHER) != text] == []


@pytest.mark.parametrize("trust", [Trust.PROSE, Trust.EITHER])
def test_prose_is_no_command(trust):
    assert [text for text in PROSE if command_in(text, trust)] == []


def test_where_prose_is_expected_only_a_known_program_or_a_script_counts():
    texts = [
        "uv run ruff check .",
        "`npm test`",
        "./check.sh",
        "`README.md`",
        "mytool check",
        "bin/app updated for arm",
    ]
    assert [command_in(text, Trust.PROSE) for text in texts] == [texts[0], "npm test", "./check.sh", None, None, None]


def test_backticks_vouch_for_a_command_that_reads_like_a_sentence():
    assert command_in("`make sure it works`", Trust.EITHER) == "make sure it works"


def test_prose_goes_to_the_agent_with_a_warning(tmp_path):
    listed = read(tmp_path, [feature("A", "Open the page, and look.")])
    assert listed.features[0].verification is None
    assert "Open the page, and look." in listed.features[0].behavior
    assert "A: `verification` reads as prose" in listed.warnings[0]


def test_one_command_among_steps_is_not_the_proof(tmp_path):
    [found] = read(tmp_path, [{"description": "One", "steps": ["npm start", "Open the page"]}]).features
    assert found.verification is None
    assert "- npm start\n- Open the page" in found.behavior


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        (all_of(["false", "false || true"]), False),
        (all_of(["false", "true; true"]), False),
        (all_of(["true # fine", "false"]), False),
        (all_of(["exit 0", "false"]), False),
        (all_of(["cd sub && true", "test -d sub"]), True),
        (command_in("```sh\nfalse\nfalse || true\n```", Trust.EITHER), False),
        (command_in("```\n# go in\ncd sub\ntest ! -d sub\n```", Trust.EITHER), True),
        (command_in("```console\n$ true\nsome output\n```", Trust.EITHER), True),
        (command_in("```\nfalse\nif true; then\n  true\nfi\n```", Trust.EITHER), False),
    ],
)
def test_several_commands_pass_only_if_each_does(tmp_path, command, passes):
    (tmp_path / "sub").mkdir()
    done = subprocess.run(["bash", "-c", command], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stderr) == (0 if passes else 1, b"")
