"""What watches.yaml may say of charts, and what the rest of Watchkeeper knows of them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

from watchkeeper.backends.helm.patching.keys import Patches
from watchkeeper.kube.kinds import DNS_1123_LABEL
from watchkeeper.project.backend import Backend
from watchkeeper.project.expressions import Expression
from watchkeeper.project.rules import MANAGE, rule
from watchkeeper.project.watches.content import PathContent, SearchPath, not_found
from watchkeeper.project.watches.expressions import ComputedMapping, RunExpression, read_expression
from watchkeeper.project.watches.keys import TEXT_MAP_SCHEMA, Choice, Duration, Flag, Text, read_by
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.steps import Options
from watchkeeper.project.watches.values import expand_dropping_unset

# Helm has three more words for a dry run, which upstream treats as `client`.
_DRY_RUNS = {"server": "server", **dict.fromkeys(("client", "none", "true", "false"), "client")}
_WAIT_SECONDS = 600.0


@dataclass(frozen=True)
class HelmOptions(Options):
    apply_to = "charts"

    override_values: Annotated[
        Mapping[str, str],
        read_by(lambda section, key: section.text_map(key, expand_dropping_unset)),
        TEXT_MAP_SCHEMA,
    ] = field(default_factory=dict)
    """Values that win over the spec, as with `helm --set-string`. Each may be a Go template."""
    dry_run_option: Annotated[Literal["client", "server"], Choice(_DRY_RUNS, shown="client or server")] = (
        "client"
    )
    """With `server`, each check renders the chart against the cluster, whether or not anything changed."""
    release_name: Text = None
    """A template for the release's name. The default is the resource's name."""
    crds: Annotated[Literal["skip", "create", "update"], Choice()] = "create"
    """What to do with the chart's crds/. They are never deleted."""
    values: ComputedMapping = None
    """The chart's values, which may hold expressions. The default is the resource's spec."""
    patches: Patches = ()
    """Changes to the objects that the chart renders, as in kustomize."""
    target_namespace: RunExpression = None
    """The release's namespace, or an expression. The default is the resource's."""
    wait: Flag = False
    """Wait until the release's workloads are up, and roll back an upgrade that doesn't come up."""
    wait_timeout: Duration = None
    """How long an upgrade has to come up, and its tests to end. The default is 10m."""
    test: Flag = False
    """Wait, and then run the chart's tests after each install or upgrade."""

    @property
    def waits(self) -> bool:
        return self.wait or self.test

    @property
    def wait_seconds(self) -> float:
        return self.wait_timeout or _WAIT_SECONDS

    def checked(self, section: Section) -> Self:
        if not self.waits:
            section.ignore(["waitTimeout"], "neither `wait` nor `test` is true")
        target = self.target_namespace
        if target and target.is_constant and (problem := namespace_problem(target.source)):
            section.error("targetNamespace", problem)
        return self


@dataclass(frozen=True)
class Chart(PathContent):
    """The folder of an unpacked Helm chart, or an expression that gives one of those in the project."""

    key = "chart"

    project: Path = field(default=Path(), compare=False)  # The folder of watches.yaml.
    choice: Expression | None = None  # With one, `path` is the folder that holds the charts to choose from.

    @classmethod
    def find(cls, name: str, section: Section, search: SearchPath) -> Self:
        if not Expression(name).is_constant:
            return cls._find_choice(section, search.project)
        places = search.places(name)
        # Unlike Path's methods, these answer False for a name that is too long or may not be read.
        found = next((place for place in places if os.path.isfile(place / "Chart.yaml")), None)  # noqa: PTH113
        if found is None and any(map(os.path.exists, places)):
            section.error(cls.key, f"{quote(name)} has no Chart.yaml in it; name an unpacked chart's folder")
        elif found is None:
            section.error(cls.key, not_found(name, places, if_variable="variables are not expanded here"))
        return cls(found or places[0], search.project)

    @classmethod
    def _find_choice(cls, section: Section, project: Path) -> Self:
        choice = read_expression(section, cls.key)
        start = choice.constant_start if choice else ""
        chart = cls(project / start.rpartition("/")[0], project, choice)
        if start.startswith("/") or ".." in start.split("/"):
            section.error(
                cls.key, "an expression chooses only within the project; begin it with helm-charts/"
            )
        elif choice and not chart.choices():
            section.error(cls.key, f"the project has no chart whose path begins with {quote(start)}; add one")
        return chart

    def choices(self) -> dict[str, Path]:
        """Return the charts that it may be, by their paths in the project. Subcharts are none of them."""
        if self.choice is None:
            return {str(self): self.path}
        found = {}
        for folder, inner, files in os.walk(self.path):
            if "Chart.yaml" in files:
                found[Path(folder).relative_to(self.project).as_posix()] = Path(folder)
            inner[:] = [] if {"Chart.yaml", "pyvenv.cfg"} & set(files) else [x for x in inner if x[0] != "."]
        start = self.choice.constant_start.removeprefix("./")
        return {name: found[name] for name in sorted(found) if name.startswith(start)}

    @property
    def stem(self) -> str:
        return self.choice.constant_start.rpartition("/")[2] if self.choice else super().stem

    def __str__(self) -> str:
        return self.choice.source if self.choice else super().__str__()


def namespace_problem(name: object) -> str | None:
    if isinstance(name, str) and DNS_1123_LABEL.fullmatch(name):
        return None
    return f"{quote(str(name))} is not a namespace's name; use up to 63 lower-case letters, digits and dashes"


BACKEND = Backend(
    provider="watchkeeper.backends.helm.provider:HelmProvider",
    authoring="watchkeeper.backends.helm.authoring.commands:HelmAuthoring",
    contents=(Chart,),
    options=HelmOptions,
    ignores={
        "finalizer": "a release is uninstalled with its resource, running the chart's hooks",
        "vars": "a chart takes overrideValues",
    },
    serves_webhooks=False,
    expands_variables=False,  # helm-operator expands them only in `overrideValues`.
    period=60.0,
    run_mib=80,
    status_fields=("deployedRelease", "releases"),
    sweeps=True,
    rules=(rule("", ["secrets"], MANAGE),),  # Helm keeps each release in a Secret.
    child_verbs=("get", "patch", "delete"),
    slim_images=("helm",),
    plugin="helm.sdk.operatorframework.io/v1",
    starter_flags=("--helm-chart",),
    default_api=("charts", "v1alpha1"),
)
