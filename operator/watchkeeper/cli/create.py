"""`operator create`."""

from pathlib import Path
from typing import Any

import click

from watchkeeper.cli._options import switch
from watchkeeper.cli._scaffold import BackendName, api_options, cert_manager_option, report
from watchkeeper.support.errors import UserError


@click.group("create")
def command() -> None:
    """Add a kind or a webhook to the project in this folder."""


@command.command()
@click.option("--group", help="Such as cache, which gets the project's domain; or core, apps and so on.")
@click.option("--version", help="The version, such as v1alpha1.")
@click.option("--type", "--plugins", "chosen", type=BackendName(), help="What reconciles it; as the project.")
@api_options
@click.option("--force", is_flag=True, help="Replace the kind's files if they exist.")
@switch(
    "--resource", help="Make a CRD even if Kubernetes has a kind of that name in that group.", default=True
)
@switch("--controller", help="Accepted for kubebuilder's sake; always true.", default=True)
def api(group: str | None, version: str | None, chosen: str | None, force: bool, **options: Any) -> None:
    """Add a kind: its CRD, sample, content, permissions and test. A built-in kind gets no CRD."""
    from watchkeeper.project.project import Project
    from watchkeeper.tools.scaffold.add_api import NewApi, usual_backend

    if not options.pop("controller"):
        raise UserError("a kind is always made with its content; delete that if you don't need it")
    if click.get_current_context().get_parameter_source("resource") is click.ParameterSource.DEFAULT:
        del options["resource"]  # Unless the flag is given, the kind decides.
    new = NewApi(**options)
    with Project.scaffolded(Path.cwd(), force=force).changing() as project:
        backend = new.backend(chosen, usual_backend(project))
        new.add_to(project, backend, group, version)
    report(project.files, "operator up local --sandbox --samples")


@command.command()
@click.option("--group", help="The kind's group, or one of Kubernetes' own such as core or apps.")
@click.option("--version", required=True, help="The kind's version. For conversion, the hub.")
@click.option("--kind", required=True, help="The kind.")
@click.option("--defaulting", "mutating", is_flag=True, help="Add a mutating webhook.")
@click.option("--programmatic-validation", "validating", is_flag=True, help="Add a validating webhook.")
@click.option("--conversion", is_flag=True, help="Add a webhook that converts between the kind's versions.")
@click.option("--spoke", hidden=True)  # kubebuilder's. Here every other version is a spoke.
@click.option("--type", "chosen", type=BackendName(), help="What answers; as the kind. A chart can't.")
@cert_manager_option
@click.option("--force", is_flag=True, help="Replace the webhooks' files if they exist.")
def webhook(group: str | None, version: str, kind: str, chosen: str | None, **flags: Any) -> None:
    """Add webhooks to a kind, with their Service, configurations and certificates."""
    from watchkeeper.project.backend import backend_named
    from watchkeeper.project.project import Project
    from watchkeeper.tools.scaffold.add_api import usual_backend
    from watchkeeper.tools.scaffold.add_webhook import add_webhooks, find_kind

    types = [webhook_type for webhook_type in ("mutating", "validating", "conversion") if flags[webhook_type]]
    if not types:
        raise UserError("give at least one of --defaulting, --programmatic-validation and --conversion")
    if chosen and not backend_named(chosen).serves_webhooks:
        raise click.BadParameter(f"{chosen} can't answer a webhook; leave it out", param_hint="--type")
    with Project.scaffolded(Path.cwd(), force=flags["force"]).changing() as project:
        gvk = find_kind(project, group, version, kind)
        backend = backend_named(chosen or usual_backend(project, gvk))
        add_webhooks(project, gvk, types, backend, flags["cert_manager"])
    report(project.files, "operator up local --sandbox --samples")
