"""Tells the tester when a browser is the right proof, and how this project writes one."""

from greenline.actors.roles import prompt
from greenline.agent.browser import chromium, has_page
from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.project_files import is_test_file

_DRIVES_A_BROWSER = r"playwright|selenium|puppeteer|capybara|cy\.visit\(|page\.goto\("
_EXAMPLES = 3


async def browser_advice(job: Job) -> str:
    if not await has_page(job):
        return ""
    commit = (job.view.first_base or job.base).commit
    found = await job.store.git.run("grep", "-Ilz", "-iE", _DRIVES_A_BROWSER, commit, ok=(0, 1))
    names = (row.removeprefix(f"{commit}:") for row in found.stdout.decode(errors="replace").split("\0"))
    tests = [name for name in map(job.store.git.from_project, filter(None, names)) if is_test_file(name)]
    if tests:
        how = f"Write it as the project's other browser tests are written: {', '.join(tests[:_EXAMPLES])}."
    else:
        how = "The project has no browser test yet. Use Playwright for the language of its other tests."
        how += f" It can download no browser, so launch {program} by its path." if (program := chromium()) else ""
    return paragraphs(prompt("tester-browser"), how)
