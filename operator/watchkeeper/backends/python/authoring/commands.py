"""What the commands do for handlers."""

import keyword
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from watchkeeper.backends.authoring import Authoring, NewContent, Requirements, Starter, StarterOptions
from watchkeeper.backends.python.authoring.definitions import crds_of
from watchkeeper.backends.python.authoring.new_version import add_model_version
from watchkeeper.backends.python.declaration import Handler
from watchkeeper.backends.python.importing import REQUIREMENTS
from watchkeeper.backends.python.program import load_program
from watchkeeper.backends.python.webhooks import FunctionRunner
from watchkeeper.kube.kinds import Kind, Kinds
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.project.project import Project
from watchkeeper.project.rules import MANAGE, READ, Permissions
from watchkeeper.project.templating import Templates
from watchkeeper.project.watches.content import Content
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError

_TEMPLATES = Templates(__package__)
_TAKEN_IN_HANDLER = {"Client", "Column", "Field", "Model", "Resource", "Spec", "Status", *keyword.kwlist}
_NOT_HANDLERS = {"roles", "playbooks", "collections", "tests"}


class PythonAuthoring(Authoring):
    requirements = Requirements(
        REQUIREMENTS, _TEMPLATES.render(REQUIREMENTS), "pip install --disable-pip-version-check -r"
    )

    def check(self, project: Project, watches: Sequence[Watch]) -> list[str]:
        return [error for watch in watches for error in check(watch)]

    def crds(self, watches: Sequence[Watch]) -> list[Obj]:
        return crds_of(watches)

    def permissions(self, watches: Sequence[Watch], kinds: Kinds) -> Permissions:
        needed = Permissions()
        for watch in watches:
            if not isinstance(watch.content, Handler):
                continue
            declared = load_program(watch).declarations
            for gvk in declared.manages:
                needed.allow(kinds[gvk], MANAGE)
            for gvk in (*declared.reads, *declared.child_status, *(gvk for gvk, _ in declared.mappers)):
                needed.allow(kinds[gvk], READ)
            if not watch.manage_status:  # The handler may still set a status of its own.
                needed.allow(kinds[watch.gvk], ("get", "update", "patch"), "status")
            needed.watched += declared.rules
            needed.cluster += declared.cluster_rules
        return needed

    def is_affected(self, content: Content, paths: Collection[Path]) -> bool:
        root = content.folder.resolve()
        code = [path for path in paths if path.suffix == ".py" and path.is_relative_to(root)]
        return any(_NOT_HANDLERS.isdisjoint(path.relative_to(root).parts) for path in code)

    def starter(self, options: StarterOptions) -> AbstractContextManager[Starter]:
        return nullcontext(Starter(_write_starter))

    def write_webhook(self, project: Project, gvk: GVK, verb: str, name: str) -> NewContent:
        source = _TEMPLATES.render(f"webhooks/{verb}.py", gvk=gvk, project=project.name)
        return _write_module(project, name, verb, source)

    def add_version(self, project: Project, watch: Watch, gvk: GVK) -> bool:
        return add_model_version(project, watch, gvk)


def check(watch: Watch) -> list[str]:
    """List what would stop the entry's handler or its webhooks' functions at start-up."""
    loads: list[tuple[Content | None, Callable[[], object]]] = [(watch.content, partial(load_program, watch))]
    loads += [(webhook.content, partial(FunctionRunner, watch, webhook)) for webhook in watch.webhooks]
    errors = []
    for content, load in loads:
        try:
            if isinstance(content, Handler):
                load()
        except UserError as error:
            errors.append(str(error))
    return errors


def _write_starter(project: Project, kind: Kind, stem: str) -> NewContent:
    class_name = kind.gvk.kind + ("Kind" if kind.gvk.kind in _TAKEN_IN_HANDLER else "")
    template = "built_in/handler.py" if kind.gvk.is_built_in else "handler.py"
    source = _TEMPLATES.render(template, kind=kind, class_name=class_name, image=Starter.IMAGE)
    content = _write_module(project, stem, "reconcile", source)
    test = _TEMPLATES.render("test.py", kind=kind, sample=project.sample_path(kind.gvk))
    return replace(
        content, entry=content.entry | {"controllerReference": True}, tests={f"tests/test_{stem}.py": test}
    )


def _write_module(project: Project, module: str, function: str, source: str) -> NewContent:
    if not project.files.exists("controllers/__init__.py"):
        project.files.create("controllers/__init__.py", "")
    project.files.create(f"controllers/{module}.py", source)
    entry = {"handler": f"controllers.{module}:{function}"}
    return NewContent(entry, ["controllers/"], generates_crd=True)
