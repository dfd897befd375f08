"""Checkouts, snapshots, and git inside a workspace."""

import json
import os
import shutil

import pytest

from greenline.features.feature import LIST_PATH
from greenline.workspace.cleanup import clean_cache
from tests.project import BRANCH, TOUCH, Project, makes
from tests.workspace.helpers import contents, put, script, with_and_without_sandbox

FILE, PROGRAM, LINK = "100644", "100755", "120000"


def test_a_snapshot_keeps_modes_links_deletions_and_binary_files(open_workspace, project):
    project.commit(dict.fromkeys(["gone", "tool", "to-folder", "to-file/a", "to-link/a", "to-fifo"], "text\n"))
    one, other = open_workspace(), open_workspace()
    one.out(r"""
        rm -r gone to-*; chmod +x tool; ln -s /nowhere link; printf '\0\377\r\n' > 'bin ary'; touch ./-n$'\n\377'
        mkdir to-folder; touch to-folder/a to-file; ln -s to-folder to-link; mkfifo to-fifo
        echo locked > locked; chmod 0 locked""")
    assert one.changes() == {
        **dict.fromkeys(["gone", "to-folder", "to-file/a", "to-link/a", "to-fifo"]),
        **dict.fromkeys(["bin ary", "-n\n\udcff", "to-folder/a", "to-file", "locked"], FILE),
        "tool": PROGRAM,
        "link": LINK,
        "to-link": LINK,
    }
    other.checkout(one.snapshot())
    assert (other.workspace.path / "bin ary").read_bytes() == b"\0\377\r\n"
    assert other.out("test -x tool && test ! -e gone && readlink link") == "/nowhere"


def test_an_edit_that_keeps_size_and_date_is_seen_and_undoing_it_is_no_change(open_workspace):
    ready = open_workspace()
    ready.out("touch -r kept.txt $TMPDIR/date; echo KEPT > kept.txt; touch -r $TMPDIR/date kept.txt")
    assert ready.changes() == {"kept.txt": FILE}
    ready.out("echo kept > kept.txt")
    assert ready.snapshot() == ready.base


def test_ignored_files_and_a_nested_repositorys_history_stay_out_of_a_snapshot(open_workspace, project):
    project.commit({".gitignore": "*.log\n"})
    ready = open_workspace()
    ready.out("touch a.log a.pyc; git init -q inner; git init -q inner/deeper; touch inner/deeper/file")
    assert ready.changes() == {"inner/deeper/file": FILE}


def test_a_file_committed_against_its_attributes_is_no_change(open_workspace, project):
    project.commit({"dos.txt": b"a\r\n"}).write({".gitattributes": "* text eol=lf\n"})
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "Add attributes")
    ready = open_workspace()
    ready.out("touch -t 200001010000 dos.txt")
    assert ready.changes() == {}


@with_and_without_sandbox
def test_a_checkout_leaves_nothing_of_the_run_before(mode, open_workspace, project):
    project.commit({".gitignore": "ignored\n", "src/a": "a\n"})
    ready = open_workspace()
    listing = "find . $TMPDIR/ -path ./.git -prune -o ! -type d -print | sort; cat kept.txt src/a; git stash list"
    before = ready.out(listing)
    ready.out("""
        echo x > kept.txt; git stash -q; echo x > src/a; touch ignored $TMPDIR/note; mkfifo src/pipe src/.gitignore
        mkdir -p src/.git locked/in; touch src/.git/hidden.py locked/in/file; chmod 0 locked/in locked src""")
    ready.checkout()
    assert ready.out(listing) == before


def test_a_checkout_rewrites_only_what_differs_and_gets_over_a_killed_git(open_workspace):
    ready = open_workspace()
    inode = (ready.workspace.path / "kept.txt").stat()
    ready.out("touch new")
    (ready.workspace.path.parent / "index.lock").touch()
    ready.checkout(ready.base)
    assert (ready.workspace.path / "kept.txt").stat().st_ctime_ns == inode.st_ctime_ns
    assert not (ready.workspace.path / "new").exists()


def test_a_checkout_searches_for_stray_files_only_if_a_folder_was_touched(open_workspace, project, on_path, tmp_path):
    on_path("git", f'echo "$@" >> {tmp_path}/calls; exec {shutil.which("git")} "$@"')
    project.commit({"src/a": "a\n"})
    ready, look = open_workspace(), "cat src/a .git/HEAD; ls -A . src; test ! -x src/a"
    before = ready.out(look)
    (tmp_path / "calls").unlink()
    ready.checkout()
    assert " clean " not in (tmp_path / "calls").read_text()
    edits = ("echo b > src/a; touch -r kept.txt src/a", "rm src/a", "chmod +x src/a")
    for change in (*edits, ": > new", "mkdir src/new", ": > .git/HEAD"):
        ready.out(change)
        ready.checkout()
        assert ready.out(look) == before


def test_git_inside_shows_the_work_so_far_against_its_base(open_workspace):
    ready = open_workspace()
    ready.out("echo more >> kept.txt")
    ready.checkout(ready.snapshot())
    assert ready.out("git status --porcelain; git log --format=%s").splitlines() == ["M kept.txt", "Work"]


@with_and_without_sandbox
def test_workspaces_share_no_stash_hooks_or_git_config(mode, home, open_workspace, project, monkeypatch):
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")
    put(home, {".gitconfig": "[alias]\nmine = status\n"})
    before, one, other = (contents(project.root), contents(home)), open_workspace(), open_workspace()
    one.out("echo x > kept.txt; git stash; git config a.b c; touch .git/hooks/pre-commit; git mine")
    one.run("git config --global d.e f")
    assert other.run("git stash list; git config a.b; git config d.e; ls .git/hooks").output == ""
    assert (contents(project.root), contents(home)) == before


@with_and_without_sandbox
def test_nothing_planted_in_git_runs_outside_the_command(mode, open_workspace, tmp_path, monkeypatch):
    trap = script(tmp_path / "trap", f"touch {tmp_path}/sprung; cat")
    put(tmp_path, {"gitconfig": f'[filter "users"]\nclean = {trap}\nsmudge = {trap}\n'})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    ready = open_workspace()
    plant = f"""
        git init -q inner; git -C inner -c user.name=a -c user.email=a@b commit -q --allow-empty -m a
        for repository in . inner; do (cd $repository
            for key in core.fsmonitor filter.own.clean filter.own.smudge; do git config $key {trap}; done
            for hook in post-checkout post-index-change reference-transaction; do cp {trap} .git/hooks/$hook; done
            printf 'a filter=own\\nb filter=users\\n' > .gitattributes; echo a > a; echo b > b
        ) done"""
    for _ in range(2):
        ready.out(plant)
        work = ready.snapshot()
        ready.checkout()
        ready.checkout(work)
    assert not (tmp_path / "sprung").exists()
    assert ready.out("cat a inner/b").split() == ["a", "b"]


@with_and_without_sandbox
def test_the_users_git_settings_break_nothing(mode, home, project, monkeypatch):
    project.commit({"text": "one\ntwo\n"}, [makes("A")])
    project.git("config", "--remove-section", "user")
    for folder in ("hooks", "template/hooks"):
        for hook in ("pre-commit", "post-checkout", "reference-transaction"):
            script(home / folder / hook, "exit 1")
    config = f"""
        [core]\nautocrlf = true\nsafecrlf = true\nhooksPath = {home}/hooks\nfileMode = false\nsplitIndex = true
        [commit]\ngpgsign = true\n[gpg]\nprogram = false\n[init]\ntemplateDir = {home}/template
        [user]\nuseConfigOnly = true\n[color]\nui = always\n[status]\nshowUntrackedFiles = no\n[diff]\nnoprefix = true
    """
    put(home, {".gitconfig": config, ".config/git/attributes": "* eol=crlf\n"})
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")
    view = project.run(agent_cmd=f"cp text copy; chmod +x copy; git add copy && git commit -m Mine && {TOUCH}")
    assert view.exit_code == 0
    blob = project.git("rev-parse", "HEAD:text")
    assert project.git("ls-tree", BRANCH, "copy").split()[:3] == [PROGRAM, "blob", blob]


def test_variables_from_a_git_hook_do_not_point_commands_at_the_checkout(open_workspace, project, monkeypatch):
    monkeypatch.setenv("GIT_DIR", str(project.root / ".git"))
    open_workspace(sandbox="off").out("git branch stray")
    assert project.git("branch", "--list", "stray") == ""


@pytest.mark.parametrize("clone", [["--depth=1"], ["--filter=blob:none"]], ids=["shallow", "partial"])
def test_clones_without_all_their_history_work(open_workspace, project, tmp_path, clone):
    project.commit({"kept.txt": "newer\n"}).git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", *clone, project.root.as_uri(), str(tmp_path / "clone"))
    project.root.rename(tmp_path / "gone")
    project.root = tmp_path / "clone"
    ready = open_workspace()
    ready.out("git log; echo more >> kept.txt")
    assert ready.changes() == {"kept.txt": FILE}


def test_a_repository_with_sha256_and_an_awkward_path_works(open_workspace, tmp_path):
    project = Project(tmp_path / "a b:c,'é$x")
    os.rename(project.root / ".git", tmp_path / "unused")
    project.git("init", "-q", "--object-format=sha256")
    project.write({"file": "text"})
    project.git("add", "file")
    project.git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-m", "First")
    project.write({"node_modules/a": "lent"})
    ready = open_workspace(project)
    assert ready.out("cat node_modules/a; touch new; git add new; git commit -qm Second") == "lent"
    assert ready.changes() == {"new": FILE}


def test_holdout_commands_are_in_no_file_and_no_object_of_a_workspace(sandboxed, open_workspace, project, tmp_path):
    project.commit(features=[makes("A", holdout="dummy-hidden")]).commit({"later": ""})
    ready = open_workspace(holdout_dir=str(tmp_path / "held"))
    ready.out("touch work")
    ready.checkout(ready.snapshot())
    assert json.loads(ready.out(f"cat {LIST_PATH}")) == [makes("A")]
    assert "dummy-hidden" not in ready.out("git cat-file --batch-all-objects --batch")
    assert ready.run(f"ls {ready.store.git.git_dir}/objects").code != 0
    assert ready.out("git status --porcelain; git diff HEAD > /dev/null; touch more") == "?? work"
    assert ready.changes() == {"work": FILE, "more": FILE}
    ready.out(f"echo [] > {LIST_PATH}")
    assert LIST_PATH in ready.changes()


def test_workspaces_in_use_have_different_slots_and_each_is_reused_by_its_own_pool(open_workspace):
    first = [open_workspace(pool=pool) for pool in ("agent", "gate", "agent")]
    assert [each.out("echo $GREENLINE_SLOT") for each in first] == ["0", "1", "2"]
    for each in first:
        each.close()
    assert [open_workspace(pool=pool).workspace.slot for pool in ("gate", "gate", "agent")] == [1, 3, 0]


def test_cleaning_removes_what_is_old_and_not_held(open_workspace):
    idle, held = open_workspace(), open_workspace()
    idle.out("mkdir locked; touch locked/file; chmod 0 locked")
    idle.close()
    clean_cache()
    assert idle.workspace.path.exists()
    clean_cache(workspace_days=0, store_days=0)
    assert not idle.workspace.path.exists()
    assert held.out("git show HEAD:kept.txt") == "kept"
    held.close()
    clean_cache(workspace_days=0, store_days=0)
    assert not list(held.store.root.parent.iterdir())
    assert open_workspace().out("cat kept.txt") == "kept"
