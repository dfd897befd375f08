"""Dependencies from the checkout, copied files, the set-up, submodules and LFS."""

import os
import subprocess
import sys

import pytest

from greenline.errors import Refusal
from greenline.workspace.readiness import require_ready
from tests.project import BRANCH, TOUCH, Project, feature, makes, need
from tests.workspace.helpers import (
    PROGRAM,
    MemoryBlobs,
    contents,
    in_any_sandbox,
    put,
    script,
    with_and_without_sandbox,
)


def editable(folder, source):
    """A virtual environment in which `source` is installed as pip -e does it. Returns its site-packages."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    put(packages, {"__editable__.shop.pth": f"{source}\n"})
    tool = script(folder / "bin/shop", "")
    tool.write_text(f"#!{folder}/bin/python\nimport shop\nprint(shop.WHOSE)\n")
    return packages


@pytest.fixture
def shop(project):
    project.commit({"src/shop/__init__.py": "WHOSE = 'checkout'\n", ".gitignore": ".venv\nnode_modules\n.env\n"})
    return "echo \"WHOSE = 'candidate'\" > src/shop/__init__.py"


@pytest.mark.parametrize("inside", [True, False], ids=["in the checkout", "elsewhere"])
def test_an_editable_install_tests_the_candidate(mode, shop, open_workspace, project, tmp_path, monkeypatch, inside):
    virtualenv = project.root / ".venv" if inside else tmp_path / "environment"
    editable(virtualenv, project.root / "src")
    monkeypatch.setenv("PATH", f"{virtualenv}/bin:{os.environ['PATH']}")
    ready = open_workspace()
    ready.wait(require_ready(ready.store, ready.settings, ready.base.commit))
    assert ready.out(f"{shop}; shop; {virtualenv}/bin/shop").split() == ["candidate"] * 2


def test_without_a_sandbox_an_import_that_stays_with_the_checkout_is_refused(shop, project, tmp_path, monkeypatch):
    packages = editable(tmp_path / "environment", project.root / "src")
    put(packages, {"first.pth": f"import sys; sys.path.insert(0, {str(project.root / 'src')!r})\n"})
    monkeypatch.setenv("PATH", f"{tmp_path}/environment/bin:{os.environ['PATH']}")
    view = project.commit(features=[makes("A")]).run(agent_cmd=f"touch {tmp_path}/spent", sandbox="off")
    assert view.exit_code == 2
    assert f"Python imports shop from {project.root}/src" in view.ended.reason
    assert not (tmp_path / "spent").exists()


def test_nested_node_modules_are_usable_lead_to_the_candidate_and_stay_unchanged(mode, shop, open_workspace, project):
    project.commit({"packages/app/main": "", "packages/lib/whose": "checkout\n"})
    project.write({"node_modules/top/file": "top\n", "packages/app/node_modules/own/file": "own\n"})
    (project.root / "packages/app/node_modules/lib").symlink_to("../../lib")
    (project.root / "node_modules/linked").symlink_to(project.root / "packages/lib")
    before, ready = contents(project.root), open_workspace()
    read = "cat node_modules/{top/file,linked/whose} packages/app/node_modules/{own/file,lib/whose}"
    assert ready.out(f"echo candidate > packages/lib/whose; {read}").split() == ["top", "candidate", "own", "candidate"]
    ready.out("""
        cp -p node_modules/top/file old; echo TOP > node_modules/top/file; touch -r old node_modules/top/file; rm old
        rm -r packages/app/node_modules/own; mkdir node_modules/.cache; echo '!node_modules' >> .gitignore""")
    assert set(ready.changes()) == {"packages/lib/whose", ".gitignore"}
    ready.checkout()
    assert ready.out(f"test ! -e node_modules/.cache && {read}").split() == ["top", "checkout", "own", "checkout"]
    assert contents(project.root) == before


def test_a_link_in_the_place_of_a_dependency_folders_parent_is_not_followed(mode, open_workspace, project, tmp_path):
    project.commit({"app/main": ""}).write({"app/node_modules/a": ""})
    (tmp_path / "target").mkdir()
    ready = open_workspace()
    ready.out(f"mv app moved; ln -s {tmp_path}/target app")
    ready.out("true")
    ready.checkout(ready.snapshot())
    ready.out("true")
    assert not list((tmp_path / "target").iterdir())


@with_and_without_sandbox
def test_an_ignored_folder_on_the_path_works(mode, open_workspace, project, monkeypatch):
    script(project.root / ".tools/bin/tool", "echo found")
    monkeypatch.setenv("PATH", f"{project.root}/.tools/bin:{os.environ['PATH']}")
    ready = open_workspace()
    assert (ready.out("tool"), ready.changes()) == ("found", {})


@with_and_without_sandbox
def test_chosen_files_are_copied_afresh_and_never_committed(mode, open_workspace, project):
    project.write({".env": "A=1\n", "config/a.local": "a\n", "other.secret": ""})
    ready = open_workspace(copy_files=[".env", "config/*.local"])
    assert ready.out("test ! -e other.secret && cat .env config/a.local; echo B > .env; git add -A") == "A=1\na"
    assert ready.changes() == {}
    ready.checkout()
    assert ready.out("cat .env") == "A=1"
    assert (project.root / ".env").read_text() == "A=1\n"


def test_a_cache_inside_the_repository_outlives_checkouts_and_is_never_committed(open_workspace):
    ready = open_workspace(caches=["build/objects"])
    ready.out("mkdir -p build/objects; touch build/objects/a build/other")
    assert list(ready.changes()) == ["build/other"]
    ready.checkout()
    assert ready.out("find build -type f") == "build/objects/a"


@pytest.fixture
def counted(tmp_path):
    """Settings whose set-up installs `requirements.txt`, and a function that says how often it has run."""
    (tmp_path / "count").mkdir()
    install = "mkdir -p node_modules made; cp requirements.txt node_modules/list; cp requirements.txt made/list"
    setup = f"echo >> {tmp_path}/count/runs; ! grep broken requirements.txt && {{ {install}; echo x >> kept.txt; }}"
    return {"setup": setup, "caches": [str(tmp_path / "count")]}, lambda: (tmp_path / "count/runs").stat().st_size


def test_the_set_up_runs_once_and_what_it_made_is_as_new_in_every_checkout(mode, open_workspace, project, counted):
    settings, runs = counted
    project.commit({"requirements.txt": "one\n"})
    ready = open_workspace(**settings)
    ready.out("echo bad | tee made/list node_modules/list made/extra; touch code.py")
    assert list(ready.changes()) == ["code.py", "made/extra"]
    ready.close()
    assert open_workspace(**settings).out("cat made/* node_modules/list kept.txt").split() == ["one", "one", "kept"]
    assert runs() == 1


@with_and_without_sandbox
def test_the_set_up_runs_again_when_a_manifest_changes_even_in_mid_work(mode, open_workspace, project, counted):
    settings, runs = counted
    project.commit({"requirements.txt": "one\n"})
    ready = open_workspace(pool="agent", **settings)
    ready.out("echo two > requirements.txt; touch work")
    assert (ready.out("cat node_modules/list; ls work").split(), runs()) == (["two", "work"], 2)
    ready.out("echo broken > requirements.txt")
    said = ready.out("true")
    assert "the set-up now fails (exit 1):" in said and "\nbroken" in said
    assert (ready.out("true"), runs()) == ("", 3)
    assert set(ready.changes()) == {"requirements.txt", "work"}
    assert ready.checkout() is None
    assert (ready.out("cat made/list"), runs()) == ("one", 3)


def test_workspaces_share_a_set_up_and_the_gate_takes_none_from_an_agent(sandboxed, open_workspace, project, counted):
    settings, runs = counted
    project.commit({"requirements.txt": "one\n"})
    settings["blobs"] = MemoryBlobs()
    gate, other, agent = (
        open_workspace(**settings),
        open_workspace(**settings),
        open_workspace(pool="agent", **settings),
    )
    assert (other.out("cat node_modules/list"), agent.out("cat made/list"), runs()) == ("one", "one", 1)
    agent.out("echo two > requirements.txt")
    agent.checkout(work := agent.snapshot())
    for ready in (gate, other):
        for code, installed in ((work, "two"), (None, "one"), (work, "two")):
            ready.checkout(code)
            assert ready.out("cat node_modules/list made/list").split() == [installed] * 2
    assert runs() == 3


def test_a_set_up_that_prepares_its_slot_runs_in_each_workspace(open_workspace):
    made = [open_workspace(setup="echo $GREENLINE_SLOT > made").out("cat made") for _ in range(2)]
    assert made == ["0", "1"]


def test_sources_are_younger_than_what_a_shared_set_up_built(sandboxed, open_workspace):
    settings = {"setup": "cat kept.txt > built"}
    first, second = open_workspace(), open_workspace(**settings)
    first.close()
    assert open_workspace(**settings).out("test built -nt kept.txt || echo older") == "older"
    assert second.out("cat built") == "kept"


@with_and_without_sandbox
def test_a_new_npm_dependency_is_there_for_the_next_command_and_its_lock_file_is_kept(mode, open_workspace, project):
    need("npm")
    project.write({"package.json": '{"name": "app"}', "lib/package.json": '{"name": "lib", "version": "1.0.0"}'})
    subprocess.run(["npm", "install", "--offline", "--silent"], cwd=project.root, check=True)
    project.commit({"lib/index.js": "console.log('from lib')"})
    agent = open_workspace(pool="agent", setup="npm ci --offline", blobs=(blobs := MemoryBlobs()))
    agent.out("""echo '{"name": "app", "dependencies": {"lib": "file:lib"}}' > package.json""")
    assert agent.out("node -r lib -e ''") == "from lib"
    assert set(agent.changes()) == {"package.json", "package-lock.json"}
    assert open_workspace(setup="npm ci --offline", blobs=blobs).checkout(agent.snapshot()) is None


def test_an_install_that_will_not_last_fails_and_says_what_to_do(mode, open_workspace, on_path):
    on_path("npm", "mkdir node_modules/$2; echo added 1 package; [ -z $3 ] || echo $2 > package.json")
    agent = open_workspace(pool="agent", setup="mkdir -p node_modules/old")
    done = agent.run("npm install left-pad")
    assert done.code == 1
    assert "does not last" in done.output
    assert agent.out("npm install right-pad --save") == "added 1 package"


def test_cargo_keeps_its_intermediate_files_and_starts_from_the_users(open_workspace, project):
    project.commit({"Cargo.toml": "", ".gitignore": "target\n"}).write({"target/debug/deps/users.rlib": ""})
    ready = open_workspace()
    ready.out("touch target/debug/deps/own.rlib target/debug/program")
    ready.checkout()
    assert ready.out("find target -type f | sort").split() == [f"target/debug/deps/{n}.rlib" for n in ("own", "users")]


def test_go_starts_from_the_users_build_cache_and_never_writes_to_it(
    sandboxed, home, open_workspace, project, monkeypatch
):
    monkeypatch.delenv("GOCACHE", raising=False)
    put(home, {".cache/go-build/00/entry-a": "warm"})
    project.commit({"go.mod": ""})
    assert open_workspace().out("cat $GOCACHE/00/entry-a; echo bad > $GOCACHE/00/entry-a") == "warm"
    assert (home / ".cache/go-build/00/entry-a").read_text() == "warm"


@pytest.mark.parametrize("name", ["web/package-lock.json", "uv.lock", "go.sum", "requirements/dev.txt", "prepare.sh"])
def test_lock_files_and_the_set_ups_own_script_count_as_manifests(open_workspace, project, name):
    project.commit({"prepare.sh": "echo $RANDOM$RANDOM > made\n"})
    ready = open_workspace(setup="bash prepare.sh")
    first = ready.out(f"cat made; mkdir -p $(dirname {name}); echo >> {name}")
    ready.checkout(ready.snapshot())
    assert ready.out("cat made") != first


def test_an_agents_file_in_a_folder_that_the_set_up_made_is_part_of_its_work(open_workspace, project):
    project.write({"config/local": ""})
    ready = open_workspace(setup="mkdir -p out/empty; touch out/made; ln -s made out/link", copy_files=["config/local"])
    ready.out("test -f out/link && touch out/empty/mine out/mine config/mine")
    assert set(ready.changes()) == {"out/empty/mine", "out/mine", "config/mine"}


def test_a_set_up_adds_to_the_checkouts_dependencies_without_changing_them(mode, shop, open_workspace, project):
    project.write({"node_modules/old": "old\n"})
    ready = open_workspace(setup="echo new > node_modules/new")
    assert ready.out("cat node_modules/*").split() == ["new", "old"]
    assert os.listdir(project.root / "node_modules") == ["old"]


def test_what_a_set_up_installs_in_home_or_a_toolchain_is_for_its_workspace_alone(
    layers, home, open_workspace, tmp_path, monkeypatch
):
    put(home, {".cargo/old": "old\n", ".cache/old": ""})
    put(tmp_path, {"tools/lib/old": "", "tools/bin/old": ""})
    monkeypatch.setenv("PATH", f"{tmp_path}/tools/bin:{os.environ['PATH']}")
    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(home / ".cache/greenline"))
    files = f"~/.cargo/new ~/.cache/tool/new ~/go/new {tmp_path}/tools/lib/new"
    ready = open_workspace(setup=f"mkdir ~/.cache/tool ~/go; echo new | tee {files}")
    assert ready.failure is None
    for access in ({}, {"access": PROGRAM}):
        assert ready.out(f"cat ~/.cargo/old {files}; echo bad > ~/go/new", **access).split() == ["old"] + ["new"] * 4
    assert open_workspace().run(f"cat {files} 2>/dev/null").output == ""


@in_any_sandbox
def test_a_failing_set_up_is_refused_before_any_agent_runs(mode, project, tmp_path):
    project.commit({"app.py": ""}, [makes("A")])
    view = project.run(agent_cmd=f"touch {tmp_path}/spent", setup="echo no such package; touch /usr/new")
    assert view.exit_code == 2
    assert all(words in view.ended.reason for words in ("set-up", "exit 1", "no such package", "setting caches"))
    assert not (tmp_path / "spent").exists()


@pytest.fixture
def with_submodule(project, tmp_path):
    library = Project(tmp_path / "library").commit({"data": "pinned\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "vendor/library")
    return project.commit(features=[feature("A", "grep pinned vendor/library/data && test -f A.txt")])


@with_and_without_sandbox
def test_a_submodules_files_are_there_and_no_agent_changes_them(mode, with_submodule):
    view = with_submodule.run(agent_cmd=f"echo edited > vendor/library/data; git add -A; {TOUCH}")
    assert view.exit_code == 0
    assert with_submodule.git("diff", "--name-only", "HEAD", f"{BRANCH}~") == "A.txt"


def test_a_submodule_with_uncommitted_changes_is_refused_by_name(with_submodule):
    with_submodule.write({"vendor/library/data": "edited\n"})
    with pytest.raises(Refusal, match="the submodule vendor/library differs"):
        with_submodule.run(agent_cmd=TOUCH)


@with_and_without_sandbox
def test_lfs_files_have_their_content_in_workspaces_and_land_as_pointers(mode, project):
    need("git-lfs")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    project.commit({"old.bin": "large\n"}, [feature("A", "grep -x large old.bin && grep -x larger new.bin")])
    assert project.run(agent_cmd="sed s/large/larger/ old.bin > new.bin; touch old.bin").exit_code == 0
    assert project.git("diff", "--name-only", "HEAD", f"{BRANCH}~") == "new.bin"
    assert project.show("new.bin").startswith("version https://git-lfs")
    project.git("merge", BRANCH)
    assert (project.root / "new.bin").read_text() == "larger\n"


@pytest.mark.slow
def test_a_new_dependency_works_although_the_set_up_insists_on_uvs_lock_file(open_workspace, project):
    need("uv")
    project.write({"pyproject.toml": '[project]\nname = "app"\nversion = "1"\n', ".gitignore": ".venv\n"})
    subprocess.run(["uv", "lock", "-q"], cwd=project.root, check=True)
    project.commit()
    settings = {"setup": "uv sync --locked", "blobs": MemoryBlobs()}
    agent = open_workspace(pool="agent", **settings)
    agent.out("""echo 'dependencies = ["iniconfig"]' >> pyproject.toml""")
    agent.out(".venv/bin/python -c 'import iniconfig'")
    assert set(agent.changes()) == {"pyproject.toml", "uv.lock"}
    assert open_workspace(**settings).checkout(agent.snapshot()) is None


@pytest.mark.parametrize("network", [False, True])
def test_uv_is_told_not_to_sync_only_where_it_has_no_network(mode, open_workspace, project, network):
    project.commit({"README": ""})
    ready = open_workspace(setup='test -z "${UV_NO_SYNC-}" && python -m venv --without-pip .venv', network=network)
    offline = mode != "no sandbox" and not network
    assert ready.out('test -d .venv && echo "${UV_NO_SYNC-unset}"').strip() == ("1" if offline else "unset")
