"""The report as JUnit XML, for a CI system's page of tests: each feature is a test case."""

import re
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from greenline.cli.reports.facts import Report
from greenline.cli.text import one_line, plain
from greenline.client.overview import kind_of_proof
from greenline.features.feature import Feature


def junit(report: Report) -> str:
    view = report.view
    passing, blocked = len(report.having("passing")), len(report.having("blocked", "waiting"))
    totals = {
        "name": "greenline",
        "tests": str(len(view.features)),
        "failures": str(blocked),
        "errors": "0",
        "time": f"{view.time - view.started:.3f}",
    }
    suites = Element("testsuites", totals)
    started = datetime.fromtimestamp(view.started, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    suite = SubElement(suites, "testsuite", totals, skipped=str(len(view.features) - passing - blocked))
    suite.set("timestamp", started)
    facts = {
        "batch": view.id,
        "phase": report.phase,
        "branch": view.settings.branch,
        "head": view.head and view.head.commit,
        "completion_rate": view.completion_rate,
        **view.usage.model_dump(),
        "cache_saved_usd": report.total.saved_usd,
    }
    properties = SubElement(suite, "properties")
    for name, value in facts.items():
        if value is not None:
            SubElement(properties, "property", name=name, value=one_line(str(value)))
    suite.extend([_case(report, feature) for feature in view.features.values()])
    if view.backlog:
        notes = (f"Backlog, from {note.feature}: {note.text}" for note in view.backlog)
        SubElement(suite, "system-out").text = plain("\n".join(notes))
    indent(suites)
    document = re.sub("[\ufffe\uffff]", "\ufffd", tostring(suites, "unicode"))  # XML cannot hold these two
    # Jenkins and GitLab read `[[ATTACHMENT|path]]` in output as an order to publish that file.
    document = document.replace("[[ATTACHMENT|", "[[ATTACHMENT |")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{document}\n'


def _case(report: Report, feature: Feature) -> Element:
    case = Element(
        "testcase", classname="greenline", name=plain(feature.id), time=f"{report.seconds(feature) or 0:.3f}"
    )
    if feature.state == "blocked":
        why = report.view.why_not(feature)
        SubElement(case, "failure", type="blocked", message=one_line(why)).text = plain(why)
    elif feature.state != "passing":
        SubElement(case, "skipped", message=one_line(report.view.why_not(feature)))
    details = {
        "behavior": feature.behavior,
        "command": feature.proof.command if feature.proof else feature.verification,
        "evidence": feature.evidence,
        "proof": kind_of_proof(feature),
        "review": "\n        ".join(feature.review),
        "work": report.kept_work(feature),
    }
    output = "\n".join(f"{name}: {value}" for name, value in details.items() if value)
    SubElement(case, "system-out").text = plain(output)
    return case
