"""What a project has to test, and the namespace of each part."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from watchkeeper.kube.objects import CRD, GVK, NAMESPACE, Obj
from watchkeeper.project.layout import SAMPLE_FOLDERS
from watchkeeper.project.pod_rules import PodRules, load_pod_rules
from watchkeeper.project.project import Project
from watchkeeper.project.samples import in_namespace, namespaces_of
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scenarios.loader import find_scenarios, load_scenarios
from watchkeeper.tools.scenarios.model import Apply, Scenario


@dataclass(frozen=True)
class SampleGroup:
    """Samples that are applied together, since one may need another: one of each watched kind."""

    checked: Sequence[Obj]
    supporting: Sequence[Obj]

    def without_namespaces(self) -> "SampleGroup":
        return SampleGroup(
            *([in_namespace(obj, None) for obj in each] for each in (self.checked, self.supporting))
        )


@dataclass(frozen=True)
class Suite:
    crds: Sequence[Obj]
    sample_groups: dict[str, SampleGroup]  # By namespace, like the scenarios.
    scenarios: dict[str, Scenario]
    prerequisites: Sequence[Obj]
    pod_rules: PodRules
    kinds: Sequence[GVK]  # Those that the operator runs content for.
    folders: dict[str, str]  # What a playbook is told of the project, under Molecule's names.
    samples_by_file: Mapping[str, Sequence[Obj]]

    def file_of(self, sample: Obj) -> str:
        plain, files = in_namespace(sample, None), self.samples_by_file
        return next(path for path in files if plain in (in_namespace(each, None) for each in files[path]))

    def with_suffix(self, suffix: str) -> Self:
        """Return the suite with other names for its namespaces, for a cluster that others use too."""
        groups = {f"{name}-{suffix}": each.without_namespaces() for name, each in self.sample_groups.items()}
        scenarios = {f"{name}-{suffix}": each for name, each in self.scenarios.items()}
        return replace(self, sample_groups=groups, scenarios=scenarios)

    @property
    def namespaces(self) -> tuple[str, ...]:
        """The namespaces into which anything is applied."""
        named = [
            name
            for scenario in self.scenarios.values()
            for step in scenario.steps
            if isinstance(step, Apply)
            for obj in step.objects
            if (name := obj["metadata"].get("namespace") or step.namespace)
        ]
        samples = [
            obj for group in self.sample_groups.values() for obj in (*group.checked, *group.supporting)
        ]
        return tuple(dict.fromkeys([*self.sample_groups, *namespaces_of(samples), *self.scenarios, *named]))


def load_suite(project: Project, paths: Sequence[Path] | None = None, *, samples: bool = True) -> Suite:
    """With no `paths`, the scenarios are those in tests/."""
    files = [each for path in paths or () for each in (find_scenarios(path) if path.is_dir() else [path])]
    scenarios = load_scenarios(
        find_scenarios(project.root / "tests") if paths is None else files, project.root
    )
    by_file = project.samples_by_file() if samples else {}
    sample_groups = _sample_groups([obj for each in by_file.values() for obj in each], project.watches())
    if not scenarios and not sample_groups:
        raise UserError(
            "there is nothing to test; put a scenario (a YAML file with `steps:`) in tests/, "
            "or a sample resource in deploy/crds or config/samples, or name its file with --sample"
        )
    return Suite(
        project.crds(),
        {f"samples-{number}": each for number, each in enumerate(sample_groups, 1)},
        {_namespace_of(each, number): each for number, each in enumerate(scenarios, 1)},
        project.prerequisites(),
        load_pod_rules(project.root),
        [watch.gvk for watch in project.watches() if watch.steps],
        _folders(project.root.absolute()),
        by_file,
    )


def _folders(root: Path) -> dict[str, str]:
    samples = next((root / each for each in reversed(SAMPLE_FOLDERS) if (root / each).is_dir()), root)
    return {"project_dir": str(root), "config_dir": str(root / "config"), "samples_dir": str(samples)}


def _sample_groups(samples: list[Obj], watches: Sequence[Watch]) -> list[SampleGroup]:
    watched = {(watch.gvk.group, watch.gvk.kind) for watch in watches if watch.steps}
    others = [obj for obj in samples if _kind(obj) not in watched]
    others.sort(key=lambda obj: GVK.of(obj) not in (NAMESPACE, CRD))
    groups: list[list[Obj]] = []
    seen: Counter[tuple[str, str]] = Counter()
    for obj in samples:
        if (kind := _kind(obj)) in watched:
            if seen[kind] == len(groups):
                groups.append([])
            groups[seen[kind]].append(obj)
            seen[kind] += 1
    return [
        _together(group, others + [obj for obj in groups[0] if _kind(obj) not in map(_kind, group)])
        for group in groups
    ]


def _together(checked: list[Obj], supporting: list[Obj]) -> SampleGroup:
    """Those that name no namespace go with the first sample that does, which may need them."""
    namespace = next(namespaces_of(checked), None)

    def placed(objects: list[Obj]) -> list[Obj]:
        return [in_namespace(obj, obj["metadata"].get("namespace", namespace)) for obj in objects]

    return SampleGroup(placed(checked), placed(supporting))


def _kind(obj: Obj) -> tuple[str, str]:
    return GVK.of(obj).group, obj["kind"]


def _namespace_of(scenario: Scenario, number: int) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", Path(scenario.name).stem.lower())[:20].strip("-")
    return f"test-{number}-{stem}".rstrip("-")
