"""The plugins of a job's batch, and the tools of its node."""

import asyncio
from collections.abc import Sequence

from greenline.agent import tools
from greenline.agent.browser import browser, chromium, has_page
from greenline.agent.job import Job
from greenline.agent.probing import probe
from greenline.agent.tool import Tool
from greenline.git.store import cache_root
from greenline.plugins import ATTACHED, Plugins, restore
from greenline.settings import Settings

BUILT_IN = {tool.spec.name: tool for tool in tools.standard_tools(Settings.model_construct(web_search=True))}

_restored: dict[tuple[tuple[str, str], ...], Plugins] = {}


async def plugins_of(job: Job) -> Plugins:
    attached = tuple(item for item in job.view.spec.attachments.items() if item[0].startswith(ATTACHED))
    if attached not in _restored:
        bodies = {name: await job.bus.get(digest) for name, digest in attached}
        _restored[attached] = await asyncio.to_thread(restore, bodies, cache_root() / "plugins")
    return _restored[attached]


async def tools_for(job: Job, usual: Sequence[str]) -> list[Tool]:
    """Those that the node's option `tools` names, or else the role's usual ones.

    Search needs its setting, and the browser a page. A role that may ask the user keeps that tool.
    """
    known = BUILT_IN | {probe.spec.name: probe} | (await plugins_of(job)).of("tool")
    if not job.view.settings.web_search:
        del known[tools.web_search.spec.name]
    if not (await has_page(job) and chromium()):
        del known[browser.spec.name]
    asks = [name for name in usual if name == tools.ask_user.spec.name]
    return [known[name] for name in dict.fromkeys([*job.task.options.get("tools", usual), *asks]) if name in known]
