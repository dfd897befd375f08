"""A night's work as the terminal, the report and the page show it for review."""

import base64
import io
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from PIL import Image
from playwright.sync_api import expect

from greenline.client.review import not_yet_told, review_of
from greenline.features.feature import Feature
from greenline.features.review import Criterion
from greenline.web.judging import _parts
from tests.project import TOUCH, makes, shell_agent, writes
from tests.web.served import visit

TEST = (
    "import unittest, calc\n\nclass T(unittest.TestCase):\n"
    "    def test_rate(self):\n{}        self.assertEqual(calc.rate(), {})\n"
)
LONG = "".join(f"        step_{n} = {n}\n\n" for n in range(30))
NOTES = "メモ 帳.txt"


def png(colour):
    Image.new("RGB", (40, 20), colour).save(file := io.BytesIO(), "png")
    return file.getvalue()


def test_two_nights_are_reviewed_as_one_riskiest_first_and_approve_lies_past_the_changed_test(page, service, project):
    files = {"calc.py": "def rate():\n    return 1\n", "tests/test_calc.py": TEST.format(LONG, 1), "link": "a\n"}
    files |= {"logo.png": png("navy"), "notes.txt": "a\nb\nc\nd\ne\n", ".gitignore": "__pycache__\n"}
    agent = shell_agent(
        Looks=f"""{TOUCH}; echo {base64.b64encode(png("orange")).decode()} | base64 -d > logo.png
            mv notes.txt '{NOTES}'; echo '++ f' >> '{NOTES}'; ln -sf calc.py link""",
        Table=f"{TOUCH}; mkdir -p migrations; echo 'create table t ();' > migrations/1.sql",
        Rate=f"{TOUCH}\n"
        + writes({"calc.py": "def rate():\n    return 2\n", "tests/test_calc.py": TEST.format(LONG, 2)}),
    )
    settings = {"agent_cmd": agent, "check": "python -m unittest discover -s tests", "max_fixes": 0}
    service.start(home=project.commit(files))
    for names in (["Looks"], ["Table", "Rate"]):
        batch = service.client.submit(project.commit(features=list(map(makes, names))).root, **settings).id
        service.until(batch, lambda status: status.phase == "finished")
        with ThreadPoolExecutor() as pool:  # Playwright holds this thread's event loop
            pool.submit(service.fetch, batch, project).result()

    in_order = "waits for your approval|Needs your approval", "high risk", "Table", "a migration", "low risk", "Looks"
    assert project.cli("report", "-o", "out/the night.md").returncode == 0
    report = (project.root / "out/the night.md").read_text()
    for shown in (project.cli("status").stdout, report):
        assert re.search(".*".join(f"(?:{words})" for words in in_order), shown, re.S) and "\\" not in shown
    pictures = re.findall(r"!\[\w+\]\(the%20night-pictures/(\w+\.png)\)", report)
    colours = [Image.open(project.root / "out/the night-pictures" / name).getpixel((0, 0)) for name in pictures]
    assert colours == [(0, 0, 128), (255, 165, 0)]

    page.set_viewport_size({"width": 375, "height": 700})
    visit(page, service)
    expect(page.locator("#banners .list a")).to_have_text(["Rate", "Table", "Looks"])
    page.keyboard.press("j")
    expect(page.locator(".matter h4").first).to_contain_text("test_rate was changed")
    expect(page.locator(".form.after")).to_contain_text("rate(), 2")
    expect(page.locator(".check.passing summary")).to_contain_text("exit 0")
    approve, test = page.get_by_role("button", name="Approve"), page.locator(".matter .diff").last
    expect(approve).not_to_be_in_viewport()
    assert test.bounding_box()["y"] + test.bounding_box()["height"] < approve.bounding_box()["y"]
    assert page.locator("#panel").evaluate("panel => panel.scrollWidth <= panel.clientWidth")

    page.get_by_role("link", name="Next").click()
    expect(page.locator("#panel .banner.high")).to_contain_text("migrations/1.sql")
    page.keyboard.press("j")
    listed = [
        "Looks.txtadded+1 −0",
        "linknow a symbolic link+1 −1",
        "logo.pngbinary",
        f"notes.txt → {NOTES}renamed+1 −0",
    ]
    expect(page.locator(".files li")).to_have_text(listed)
    expect(page.locator(".message b")).to_contain_text("Looks works")
    expect(page.locator(".check.passing summary")).to_contain_text("unittest discover")
    for side in ("Before", "After"):
        expect(page.get_by_alt_text(f"{side}: logo.png")).to_have_js_property("naturalWidth", 40)


def test_each_thing_to_judge_has_its_own_heading():
    text = "a.py::t was changed\nBefore:\n    x\n\n    y\n\nit is protected\ndiff\n\nmore output\n\nb.json was removed:"
    assert _parts(text, ["it is protected"]) == [
        ("a.py::t was changed", "Before:\n    x\n\n    y"),
        ("it is protected", "diff\n\nmore output"),
        ("b.json was removed", ""),
    ]


def test_a_requirement_without_proof_comes_first_and_is_said_once():
    proved, told, untold = (Criterion(text=text, tests=(), proved=text == "a") for text in "abc")
    assert not_yet_told((proved, told, untold), ("“b” is not proved: it has no test",)) == [untold, proved]


def test_a_line_that_many_features_share_is_said_once_but_stays_beside_work_of_high_risk():
    risks = {"A": "low", "B": "normal", "C": "high", "D": "normal"}
    features = {name: Feature(id=name, behavior="", risk=risk, review=(name, "all")) for name, risk in risks.items()}
    review = review_of(SimpleNamespace(carried={}, features=features, is_untaken=lambda name: True))
    assert [each.reasons for each in review.landings] == [("C", "all"), ("B",), ("D",), ("A",)]
    assert review.common == {"all": ["B", "D", "A"]}
