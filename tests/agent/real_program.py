"""Runs one batch through a real coding program and the stand-in, and prints what happened."""

import json
import os
import sys
from pathlib import Path

from greenline.testing import StandIn, call, say
from tests.project import Project, makes, states

SHELLS = {"claude": "Bash", "gemini": "run_shell_command"}


def main(name, folder):
    went_on = []

    def script(seen):
        fixing = any("Your work came back" in text for _, text in seen.messages)
        file = "A.txt" if fixing else "wrong.txt"
        if name == "aider":
            return say(f"{file}\n```\nx\n```\n")
        results = sum(role == "tool" for role, _ in seen.messages)
        went_on.append(fixing and results == 2)
        return call(SHELLS[name], command=f"touch {file}") if seen.tools and results <= fixing else say("Done.")

    (folder / "home/.gemini").mkdir(parents=True)
    (folder / "home/.gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    project = Project(folder / "project").commit(features=[makes("A")])
    with StandIn(script) as stand_in:
        os.environ |= {
            "HOME": str(folder / "home"),
            "ANTHROPIC_BASE_URL": stand_in.base_url("anthropic"),
            "GOOGLE_GEMINI_BASE_URL": stand_in.base_url("gemini"),
            "OPENAI_API_BASE": stand_in.base_url(),
            "AIDER_EDIT_FORMAT": "whole",
            **{f"{maker}_API_KEY": "stand-in" for maker in ("ANTHROPIC", "GEMINI", "OPENAI")},
        }
        model = {"claude": "anthropic", "gemini": "gemini", "aider": "openai:gpt-4o"}[name]
        view = project.run(agent=name, model=model, flow="direct")
    seen = {
        "states": states(view),
        "paused": view.paused and view.paused.reason,
        "files": sorted(project.files()),
        "counted": [view.usage.input_tokens, view.usage.output_tokens],
        "billed": [stand_in.ledger.input_tokens, stand_in.ledger.output_tokens],
        "went_on": any(went_on),
    }
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
