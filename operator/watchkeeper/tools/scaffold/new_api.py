"""What a person asked for in `new`, `init` or `create api`, and the defaults for what they left out."""

from dataclasses import dataclass

from watchkeeper.backends.authoring import StarterOptions, authoring_of
from watchkeeper.kube.objects import GVK
from watchkeeper.project.backend import DEFAULT_BACKEND, Backend, backend_named, backends
from watchkeeper.project.layout import PROJECT_FILE
from watchkeeper.project.project import Project
from watchkeeper.support.errors import UserError
from watchkeeper.tools.scaffold.add_api import add_api
from watchkeeper.tools.scaffold.names import camel_case, custom_kind


@dataclass(frozen=True)
class NewApi(StarterOptions):
    kind: str | None
    plural: str | None
    namespaced: bool

    def backend(self, chosen: str | None, default: str = DEFAULT_BACKEND) -> Backend:
        """Return the backend that was chosen, else the one that the flags imply."""
        if (self.helm_chart_repo or self.helm_chart_version) and not self.helm_chart:
            raise UserError("--helm-chart-repo and --helm-chart-version need --helm-chart, the chart's name")
        implied = [
            (name, flag)
            for name, backend in reversed(backends().items())
            for flag in backend.starter_flags
            if getattr(self, flag.removeprefix("--").replace("-", "_"))
        ]
        name = chosen or (implied[0][0] if implied else default)
        for other, flag in implied:
            if other != name:
                raise UserError(f"{flag} is for the type {other}, not {name}; leave out one of them")
        return backend_named(name)

    def add_to(self, project: Project, backend: Backend, group: str | None, version: str | None) -> None:
        with authoring_of(backend).starter(self) as starter:
            kind = self.kind or (camel_case(starter.name) if starter.name else None)
            if backend.default_api:
                group = project.full_group(backend.default_api[0]) if group is None else group
                version = version or backend.default_api[1]
            if kind is None or version is None:
                raise UserError(
                    f"give {'--kind, such as Memcached' if kind is None else '--version, such as v1'}"
                )
            gvk = GVK(project.domain if group is None else group, version, kind)
            add_api(project, custom_kind(gvk, self.plural, namespaced=self.namespaced), starter)


def usual_backend(project: Project, gvk: GVK | None = None) -> str:
    """Return the name of the kind's backend; else that of the project's plugin, or of its first entry."""
    in_use = {watch.gvk: watch.content.backend() for watch in project.watches() if watch.content}
    if gvk not in in_use and project.files.exists(PROJECT_FILE):
        plugins = str(project.document(PROJECT_FILE).get("layout"))
        return next((name for name in sorted(backends()) if f"{name}." in plugins), DEFAULT_BACKEND)
    backend = in_use[gvk] if gvk in in_use else next(iter(in_use.values()), None)
    return next((name for name, each in backends().items() if each is backend), DEFAULT_BACKEND)
