"""`operator new`."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._scaffold import BackendName, api_options, report
from watchkeeper.support.errors import UserError


@click.command("new")
@click.argument("name")
@click.option("--api-version", help="GROUP/VERSION, such as cache.example.com/v1alpha1, apps/v1 or v1.")
@click.option("--type", "chosen", type=BackendName(), help="What reconciles the kind.  [default: python]")
@api_options
@click.option("--cluster-scoped", is_flag=True, help="Watch all namespaces, with a ClusterRole.")
def command(
    name: str, api_version: str | None, chosen: str | None, cluster_scoped: bool, **options: Any
) -> None:
    """Make a working operator in the new folder NAME, with plain manifests in deploy/."""
    from watchkeeper.project.project import Project
    from watchkeeper.tools.scaffold.add_api import NewApi
    from watchkeeper.tools.scaffold.names import check_project_name, split_api_version
    from watchkeeper.tools.scaffold.new_project import start_plain

    api = NewApi(**options)
    backend = api.backend(chosen)
    if not api_version and backend.default_api:
        api_version = "{}.example.com/{}".format(*backend.default_api)
    if api_version is None:
        raise UserError("give --api-version, such as cache.example.com/v1alpha1")
    group, version = split_api_version(api_version)
    check_project_name(Path(name).name or name)
    built_in = api.built_in(None, group, version)
    is_namespaced = built_in.namespaced if built_in else api.namespaced
    with Project(Path(name).absolute()).changing() as project:
        start_plain(project, all_namespaces=cluster_scoped or not is_namespaced, backend=backend)
        project.files.save()
        with_role = dataclasses.replace(api, generate_role=True, playbook_path="playbook.yml")
        with_role.add_to(project, backend, group, version, is_whole=True)
    report(project.files, f"cd {shlex.quote(name)} && operator up local --sandbox --samples")
