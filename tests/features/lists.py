"""One small list in each dialect. In all of them the second feature's command needs the file `two.txt`."""

import json
import textwrap

import pytest

from greenline.errors import Refusal
from greenline.features.reading import read_list

ONE, TWO = "test -f one.txt", "test -f two.txt"

# The file, its dialect, its text, and whether it can say that the second depends on the first.
DIALECTS = {
    "features.json": (
        "native",
        {
            "project": "Seeds",
            "features": [
                {"id": 1, "behaviour": "Sow one", "verify_cmd": ONE, "status": "pending"},
                {"id": 2, "behaviour": "Sow two", "verify_cmd": TWO, "status": "in-progress", "dependencies": "1"},
            ],
        },
        True,
    ),
    "feature_list.json": (
        "Anthropic harness",
        [
            {"category": "garden", "description": "Sow one", "acceptance": [ONE], "passes": False},
            {"description": "Sow two", "verification_steps": [TWO], "dependencies": ["Sow one"], "passes": False},
        ],
        True,
    ),
    "prd.json": (
        "Ralph",
        {
            "userStories": [
                {
                    "id": f"US-00{number}",
                    "title": f"Sow {word}",
                    "acceptanceCriteria": [{"id": "AC-1", "text": "It is sown", "testCommand": command}],
                    "priority": number,
                    "passes": False,
                }
                for number, word, command in ((1, "one", ONE), (2, "two", TWO))
            ]
        },
        False,
    ),
    ".taskmaster/tasks/tasks.json": (
        "Task Master",
        {
            "tags": {
                "master": {
                    "tasks": [
                        {"id": 1, "title": "Sow one", "testStrategy": ONE, "subtasks": [{"id": 1, "title": "Dig"}]},
                        {"id": 2, "title": "Sow two", "testStrategy": TWO, "dependencies": ["1.1"]},
                    ]
                }
            }
        },
        True,
    ),
    ".beads/issues.jsonl": (
        "Beads",
        "".join(
            json.dumps(
                {
                    "id": f"sd-{word}",
                    "title": f"Sow {word}",
                    "issue_type": "task",
                    "status": "open",
                    "design": f"## Verify\n```bash\n{command}\n```\n",
                    "dependencies": [{"depends_on_id": "sd-one", "type": link}],
                }
            )
            + "\n"
            for word, command, link in (("one", ONE, "related"), ("two", TWO, "blocks"))
        ),
        True,
    ),
    "issues.json": (
        "GitHub issues",
        [
            {"id": "I_kwA", "number": 7, "title": "Sow one", "state": "OPEN", "body": f"Verify: `{ONE}`"},
            {"id": "I_kwB", "number": 9, "title": "Sow two", "body": f"Depends on #7.\r\n\r\n**Verify:** `{TWO}`"},
        ],
        True,
    ),
    "specs/001-seeds/tasks.md": (
        "Spec Kit",
        f"""\
        # Tasks
        ### T001: Sow one
        **Depends on**: None
        **Acceptance**: `{ONE}`

        ---
        ### T002: Sow two
        **Depends on**: T001
        **Verify**:
        ```bash
        {TWO}
        ```
        """,
        True,
    ),
    ".kiro/specs/seeds/tasks.md": (
        "Kiro",
        f"""\
        - [ ] 1. Sow
          - [ ]1.1 Sow one
            - Verify: `{ONE}`
          - [ ]* 1.2 Sow two
            - Verify: `{TWO}`
            - _Requirements: 2.1_
        """,
        False,
    ),
    "TODO.md": (
        "Markdown checklist",
        f"""\
        # Seeds
        * [ ] Sow one (verify: `{ONE}`)
        * [ ] Sow two
          - depends on: Sow one
          - test: {TWO}
        """,
        True,
    ),
    "features.md": (
        "Markdown table",
        "| ID | Feature | Verify | After |\n|---|---|---|---|\n"
        f"| A | Sow one | `{ONE}` | - |\n| B | Sow two | `{TWO}` | A |",
        True,
    ),
    "tasks.yaml": (
        "YAML",
        f"""\
        tasks:
          - title: Sow one
            completed: no
            verify: [{{command: {ONE}, expect: It is there}}]
          - title: Sow two
            parallel_group: 2
            verify:
              - command: {TWO}
        """,
        False,
    ),
    "tasks.csv": (
        "spreadsheet",
        f"Key;Summary;Test command;Depends on\nS-1;Sow one;{ONE};\nS-2;Sow two;{TWO};S-1\n",
        True,
    ),
}


def text_of(content):
    return textwrap.dedent(content) if isinstance(content, str) else json.dumps(content, indent=2)


def read(folder, content, name="list.json"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else text_of(content).encode())
    return read_list(path, folder)


def faults(folder, content, name="list.json"):
    """Each starts with the file's name and its line."""
    with pytest.raises(Refusal) as refused:
        read(folder, content, name)
    return [fault.removeprefix(f"{folder}/") for fault in refused.value.faults]
