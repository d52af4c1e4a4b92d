"""Replaces the project's copy of a chart with another version, unless that would lose an edit."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress

from watchkeeper.backends.authoring import UpdateOptions
from watchkeeper.backends.helm.authoring.fetching import (
    FOLDER_NAME,
    SourceChart,
    fetch_chart,
    has_one_version,
    is_on_disk,
    refresh_index,
)
from watchkeeper.backends.helm.authoring.follow_up import follow_up
from watchkeeper.backends.helm.authoring.origin import CHARTS, Origin, digests, fetched_charts, source_file
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError

_GIVE_SOURCE = "--helm-chart, and --helm-chart-repo if it has one"


def update_charts(project: Project, options: UpdateOptions) -> list[str]:
    """Return a line for each chart. The changes are left pending, so a failure of one changes none."""
    names = list(dict.fromkeys(map(_folder_name, options.names))) or fetched_charts(project.files)
    if not names:
        raise UserError(
            f"no chart in {project.root / CHARTS} has a source file; in the project's folder, run "
            f"`operator update chart NAME` with {_GIVE_SOURCE}"
        )
    if len(names) > 1 and any((options.version, options.source, options.repository, options.copy_as)):
        raise UserError(f"a version, a source or --as is for one chart; name one of: {', '.join(names)}")
    return [_update(project, name, options) for name in names]


def _folder_name(given: str) -> str:
    name = given.removeprefix("./").removeprefix(f"{CHARTS}/").rstrip("/")
    if not FOLDER_NAME.fullmatch(name):
        raise UserError(f"{given!r} can't name a chart; give the name of a folder in {CHARTS}/")
    return name


def _update(project: Project, name: str, options: UpdateOptions) -> str:
    files, present = project.files, _present(project, name)
    origin = Origin.read(files, name)
    target = _free_name(project, options.copy_as) if options.copy_as else name
    reference, repository = _source(name, present, origin, options)
    constraint = options.version or (origin.constraint if origin else None)
    # With the present version as a floor, a pre-release doesn't fall back to an older release.
    wanted: str | None = constraint or f">={(origin or present).version}"
    if has_one_version(reference, repository):
        if options.version:
            raise UserError(
                f"the source of {name} is one version of the chart; leave out --version, and give the "
                "other version's address with --helm-chart"
            )
        wanted = None
    refresh_index(reference, repository)
    with fetch_chart(reference, repository, wanted) as chart:
        if chart.name != present.name and not files.force:
            raise UserError(
                f"{CHARTS}/{name} is the chart {present.name}, but the source gives {chart.name}; "
                "correct the source, or replace the chart with --force"
            )
        on_disk, fetched = digests(present), digests(chart)
        is_current = fetched == on_disk or (origin and fetched == origin.files and not files.force)
        if target == name and not is_current and not files.force:
            pristine = origin.files if origin else _published(name, present, reference, repository)
            _refuse_edits(name, pristine, on_disk)
        if target != name or not is_current:
            files.replace_folder(f"{CHARTS}/{target}", dict(chart.contents()))
            files.notes += follow_up(project, target, present, chart)

        if not is_on_disk(reference, repository):
            origin = Origin.of(chart, reference, repository, constraint)
        if origin:
            origin = dataclasses.replace(origin, version=chart.version, files=fetched)
            if target != name and not (options.version and origin.constraint):
                # A second copy is there for its version, so later updates must leave it at that.
                origin = dataclasses.replace(origin, constraint=f"={chart.version}")
            origin.write(files, target)

        if target != name:
            return f"{target}: {chart.version}, beside {name} at {present.version}"
        if not is_current:
            again = ", whose files differ from the project's" if chart.version == present.version else ""
            return f"{name}: {present.version} -> {chart.version}{again}"
        if wanted is None:
            return f"{name}: unchanged at {chart.version}, the only version at its address"
        limit = f", the newest that {origin.constraint} allows" if origin and origin.constraint else ""
        return f"{name}: unchanged at {chart.version}{limit}"


def _present(project: Project, name: str) -> SourceChart:
    folder = project.root / CHARTS / name
    if (folder / "Chart.yaml").is_file():
        return SourceChart(folder)
    if project.files.exists(source_file(name)):
        raise UserError(f"{CHARTS}/{name} has no Chart.yaml; restore it, or remove {source_file(name)}")
    found = sorted(path.parent.name for path in folder.parent.glob("*/Chart.yaml"))
    fix = f"name one of: {', '.join(found)}" if found else "add one with `operator create api --helm-chart`"
    raise UserError(f"there is no chart in {folder}; {fix}")


def _free_name(project: Project, given: str) -> str:
    name = _folder_name(given)
    if (project.root / CHARTS / name).exists():
        raise UserError(f"{CHARTS}/{name} already exists; give --as another name, or update that chart")
    return name


def _source(
    name: str, present: SourceChart, origin: Origin | None, options: UpdateOptions
) -> tuple[str, str | None]:
    """Return the chart's reference and its repository."""
    if options.source or options.repository:
        return options.source or present.name, options.repository
    if origin is None:
        raise UserError(
            f"the project doesn't say where {name} came from, since there is no {source_file(name)}; "
            f"give its source with {_GIVE_SOURCE}"
        )
    return origin.chart, origin.repository


def _published(name: str, present: SourceChart, reference: str, repository: str | None) -> dict[str, str]:
    """A chart with no source file is compared with the same version at its source."""
    version = None if has_one_version(reference, repository) else present.version
    with suppress(UserError), fetch_chart(reference, repository, version) as chart:
        if chart.version == present.version:
            return digests(chart)
    raise UserError(
        f"cannot tell whether {CHARTS}/{name} has local edits, since the source doesn't give its version "
        f"{present.version}; replace it with --force, or keep both with --as NAME"
    )


def _refuse_edits(name: str, pristine: Mapping[str, str], on_disk: Mapping[str, str]) -> None:
    edits = [
        f"  {'added' if path not in pristine else 'changed' if path in on_disk else 'removed':<7}  {path}\n"
        for path in sorted({*pristine, *on_disk}, key=str)
        if pristine.get(path) != on_disk.get(path)
    ]
    if edits:
        raise UserError(
            f"{CHARTS}/{name} has local edits, so nothing was updated:\n{''.join(edits)}"
            "Move them to `patches` in watches.yaml, which outlast an update. Then discard them with --force."
        )
