"""Generating an operator's chart, and running Helm on it."""

from scaffolding import operator
from watchkeeper.kube.yaml.documents import parse_objects
from watchkeeper.support import programs


def generate(project, options=""):
    operator(project, f"generate chart --output=dist/chart {options}")
    return project / "dist/chart"


def helm(*arguments, major=3, succeeds=True):
    done = programs.run(programs.find("helm", major=major), *arguments)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout if succeeds else done.stderr


def rendered(chart, *options, namespace="home"):
    """Return the objects by their kind and name, with the namespace too if it is not the release's."""
    objects = parse_objects(helm("template", "release", chart, f"--namespace={namespace}", *options), "helm")
    found = {}
    for obj in objects:
        elsewhere = {obj["metadata"].get("namespace", namespace)} - {namespace}
        found[obj["kind"], obj["metadata"]["name"], *elsewhere] = obj
    assert len(found) == len(objects)
    return found
