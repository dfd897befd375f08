"""Makes the list from a forge's issues. Only the words of someone with write access grant anything."""

import json
from collections.abc import Sequence
from dataclasses import replace

from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.reading import FeatureList, read_content
from greenline.forge.protocol import Forge, Issue
from greenline.secrets.mask import mask


def list_of_issues(forge: Forge, issues: Sequence[Issue], label: str) -> FeatureList:
    writers = {author for author in {issue.author for issue in issues} if forge.may_write(author)}
    strangers = {str(issue.number): issue for issue in issues if issue.author not in writers}
    unread = {name for name, issue in strangers.items() if forge.changed_since_labelled(issue, label)}
    listed = read_content("issues.json", json.dumps([_entry(i) for i in issues if str(i.number) not in unread]))
    features = [_without_rights(feature) if feature.id in strangers else feature for feature in listed.features]
    warnings = list(listed.warnings)
    if unread:
        warnings.append(
            f"issue {named(unread)} is left out: its author has no write access, and it changed after it was labelled. "
            f"Read it, take the label {label} off, and put it on again"
        )
    if taken := strangers.keys() - unread:
        warnings.append(
            f"no command or permission is taken from issue {named(taken)}, whose author has no write access"
        )
    return replace(listed, features=tuple(features), warnings=tuple(warnings))


def _entry(issue: Issue) -> dict[str, object]:
    title, body = mask(issue.title), mask(issue.body)
    return {"number": issue.number, "title": title, "body": body, "labels": issue.labels, "url": issue.url}


def _without_rights(feature: Feature) -> Feature:
    commands = {"verification": None, "holdout": None}
    return feature.but(**commands, by_stranger=True, kind=None, may_edit=(), scope=(), flow=None, model=None)
