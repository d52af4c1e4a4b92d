"""Shows results to a person, to a program, and to CI."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from xml.etree import ElementTree

import click

from watchkeeper.kube.objects import Obj
from watchkeeper.support.errors import UserError
from watchkeeper.support.terminal import printable
from watchkeeper.tools.scenarios.runner import Result

_LABELS = {"passed": ("PASS", "green"), "failed": ("FAIL", "red"), "skipped": ("SKIP", "yellow")}


def as_text(result: Result) -> str:
    label, colour = _LABELS[result.verdict]
    aside = result.message if result.verdict == "skipped" else f"{result.seconds:.1f}s"
    details = result.message.splitlines() if result.verdict == "failed" else []
    lines = [f"{result.title} ({aside})", *(f"       {line}" for line in details)]
    return f"{click.style(label, fg=colour, bold=True)} " + printable("\n".join(lines))


def summary(results: Sequence[Result]) -> dict[str, int]:
    counts = Counter(str(result.verdict) for result in results)
    return {verdict: counts[verdict] for verdict in _LABELS}


def summary_line(results: Sequence[Result]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in summary(results).items() if count)


def as_json(results: Sequence[Result]) -> Obj:
    return {"version": 1, "results": [asdict(result) for result in results], "summary": summary(results)}


def write_junit(results: Sequence[Result], path: Path) -> None:
    root = ElementTree.Element("testsuites", _totals("operator test", results))
    for group in dict.fromkeys(result.group for result in results):
        members = [result for result in results if result.group == group]
        suite = ElementTree.SubElement(root, "testsuite", _totals(group, members))
        for result in members:
            names = {"classname": printable(group), "name": printable(result.name)}
            case = ElementTree.SubElement(suite, "testcase", names, time=f"{result.seconds:.3f}")
            if result.verdict != "passed":
                message = printable(result.message)
                tag = "failure" if result.verdict == "failed" else "skipped"
                ElementTree.SubElement(case, tag, message=message.partition("\n")[0]).text = message
    ElementTree.indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; give --junit another path") from error


def _totals(name: str, results: Sequence[Result]) -> dict[str, str]:
    counts = summary(results)
    return {
        "name": printable(name),
        "tests": str(len(results)),
        "failures": str(counts["failed"]),
        "errors": "0",
        "skipped": str(counts["skipped"]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }
