"""What watches.yaml may say of charts, and what the rest of Watchkeeper knows of them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

from watchkeeper.project.backend import Backend
from watchkeeper.project.rules import MANAGE, rule
from watchkeeper.project.watches.content import PathContent, SearchPath, not_found
from watchkeeper.project.watches.keys import TEXT_MAP_SCHEMA, Choice, Text, read_by
from watchkeeper.project.watches.model import Options
from watchkeeper.project.watches.problems import quote
from watchkeeper.project.watches.section import Section
from watchkeeper.project.watches.values import expand_dropping_unset

# Helm has three more words for a dry run, which upstream treats as `client`.
_DRY_RUNS = {"server": "server", **dict.fromkeys(("client", "none", "true", "false"), "client")}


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


@dataclass(frozen=True)
class Chart(PathContent):
    """The folder of an unpacked Helm chart."""

    key = "chart"

    project: Path = field(default=Path(), compare=False)  # The folder of watches.yaml.

    @classmethod
    def find(cls, name: str, section: Section, search: SearchPath) -> Self:
        places = search.places(name)
        # Unlike Path's methods, these answer False for a name that is too long or may not be read.
        found = next((place for place in places if os.path.isfile(place / "Chart.yaml")), None)  # noqa: PTH113
        if found is None and any(map(os.path.exists, places)):
            section.error(cls.key, f"{quote(name)} has no Chart.yaml in it; name an unpacked chart's folder")
        elif found is None:
            section.error(cls.key, not_found(name, places, if_variable="variables are not expanded here"))
        return cls(found or places[0], search.project)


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
    rules=(rule("", ["secrets"], MANAGE),),  # Helm keeps each release in a Secret.
    child_verbs=("get", "patch", "delete"),
    plugin="helm.sdk.operatorframework.io/v1",
    starter_flags=("--helm-chart",),
    default_api=("charts", "v1alpha1"),
)
