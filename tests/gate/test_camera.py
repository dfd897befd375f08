"""What the verifier keeps of a run in a browser."""

import io
import os
import shutil
import zipfile

import pytest
from PIL import Image

from greenline.gate import camera
from greenline.gate.runners import run_reporting
from greenline.git.tree import Tree
from tests.project import need
from tests.workspace.helpers import open_workspaces

SPEC = """
import { test, expect } from '@playwright/test';
test.use({ launchOptions: { executablePath: '%s' }, viewport: { width: 300, height: 200 } });
test('the page is blue', async ({ page }) => {
  await page.goto('data:text/html,<body style="background: blue">Hello');
  await expect(page.getByText('Hello')).toBeVisible({ timeout: 60_000 });
});
"""


def png():
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def trace(text):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("trace.network", text)
    return file.getvalue()


def test_only_a_few_true_pictures_and_traces_without_secrets_are_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-key-7c1d9e2b")
    camera.set_up_camera(tmp_path)
    files = {"1.png": b"<script>", "2.zip": trace("made-up-key-7c1d9e2b"), "3.zip": trace("x" * 5 * 2**20)}
    files |= {"4.zip": trace("GET /"), **{f"5-{number}.png": png() for number in range(9)}}
    for name, data in files.items():
        (tmp_path / "camera" / name).write_bytes(data)
        (tmp_path / "camera" / name).with_suffix(".name").write_text(name)
    (tmp_path / "private.png").write_bytes(png())
    (tmp_path / "camera/0.png").symlink_to(tmp_path / "private.png")
    (tmp_path / "camera/0.name").write_text("a link")
    kept = [name for name, _, _ in camera.shots_of(tmp_path, tmp_path, is_red=True)]
    assert kept == ["4.zip", *(f"5-{number}.png" for number in range(6))]


def test_playwright_test_is_photographed_with_no_setting_of_the_project(project):
    need("node", "chromium")
    if not (modules := os.environ.get("NODE_TEST_MODULES")):
        pytest.skip("NODE_TEST_MODULES is not set")
    project.commit({".gitignore": "node_modules\n", "page.spec.mjs": SPEC % shutil.which("chromium")})
    for name in ("@playwright", "playwright", "playwright-core"):
        shutil.copytree(f"{modules}/{name}", project.root / "node_modules" / name)
    with open_workspaces(project) as open_workspace:
        ready = open_workspace()
        camera.set_up_camera(ready.workspace.scratch)
        tree = ready.wait(Tree.at(ready.store, ready.base.commit))
        command = "node node_modules/@playwright/test/cli.js test --timeout 0"
        result, _ = ready.wait(run_reporting(ready.workspace, tree, command))
        assert result.green, result.output
        shots = camera.shots_of(ready.workspace.scratch, ready.workspace.path, is_red=False)
    assert [shot[:2] for shot in shots] == [
        ("page.spec.mjs > the page is blue", media_type) for media_type in ("image/png", "application/zip")
    ]
    assert Image.open(io.BytesIO(shots[0][2])).getpixel((290, 190)) == (0, 0, 255)
