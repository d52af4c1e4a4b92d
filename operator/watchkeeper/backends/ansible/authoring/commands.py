"""What the commands do for roles and playbooks."""

import functools
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from watchkeeper.backends.ansible.authoring import (
    argument_specs,
    differences,
    porting,
    requirements,
    syntax,
    tasks,
)
from watchkeeper.backends.ansible.declaration import AnsibleOptions, Playbook, Role
from watchkeeper.backends.ansible.reachable import contents_of, reachable_files, sources_of
from watchkeeper.backends.ansible.variables import RUN_VARIABLE, resource_variable, variables_for
from watchkeeper.backends.authoring import (
    Authoring,
    Finding,
    NewContent,
    Requirements,
    Starter,
    StarterOptions,
    Upstream,
    UpstreamPin,
)
from watchkeeper.kube.kinds import Kind
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.project.pins import Pins
from watchkeeper.project.project import Project
from watchkeeper.project.rules import Permissions
from watchkeeper.project.templating import Templates
from watchkeeper.project.watches.content import Content
from watchkeeper.project.watches.model import Watch

_TEMPLATES = Templates(__package__)


class AnsibleAuthoring(Authoring):
    unknown_kind_patterns = (r"Failed to find exact match for (?P<version>[\w./-]+)\.(?P<kind>\w+) by",)
    requirements = Requirements(
        "requirements.yml", _TEMPLATES.render("requirements.yml"), "ansible-galaxy collection install -r"
    )
    upstream = Upstream(
        image=r"([\w-]+-)?ansible-(rhel\d+-)?operator",
        pin=UpstreamPin(
            "ansible-core 2.18", "ansible-core>=2.18,<2.19", ("ansible-core", "ansible"), (1, 37, 1)
        ),
    )

    def check(self, project: Project, watches: Sequence[Watch]) -> list[str]:
        return syntax.check(project, watches)

    def warnings(self, project: Project, watches: Sequence[Watch]) -> list[str]:
        return requirements.missing(project, watches)

    def spec_schema(self, project: Project, watch: Watch) -> Obj | None:
        return argument_specs.spec_schema(watch, project.root.resolve(), project.files.notes)

    def tasks_not_run(
        self, project: Project, watches: Sequence[Watch], outcomes: Sequence[object]
    ) -> list[str]:
        return tasks.tasks_not_run(project, watches, outcomes)

    def variables(self, resource: Obj, watch: Watch | None, recorded: Obj) -> Obj:
        if watch is None:
            options = AnsibleOptions(snake_case=recorded.get("snakeCase", "all"), legacy_meta=False)
            watch = Watch(GVK.of(resource), Role(Path()), options=(options,))
        whole = resource_variable(watch.gvk)
        shortened = {whole: "(the whole resource)", f"{whole}_spec": "(its spec)", RUN_VARIABLE: "(the run)"}
        return variables_for(watch, resource).merged | shortened

    def is_affected(self, content: Content, paths: Collection[Path]) -> bool:
        assert isinstance(content, Role | Playbook)
        places = sources_of(content, None)
        return any(path.is_relative_to(place.resolve()) for place in places for path in paths)

    def sources(self, project: Project, watches: Sequence[Watch]) -> set[Path]:
        contents = {content for watch in watches for content in contents_of(watch)}
        return {file.resolve() for each in contents for file, _ in reachable_files(each, project.roles_path)}

    def differences(self, project: Project, watches: Sequence[Watch]) -> list[Finding]:
        return differences.find(project, watches)

    def about_pins(self, project: Project, pins: Pins) -> list[Finding]:
        return differences.of_pins(project, pins)

    def differences_without_pin(self, project: Project, watches: Sequence[Watch]) -> list[Finding]:
        return porting.find(project, watches)

    def starter(self, options: StarterOptions) -> AbstractContextManager[Starter]:
        return nullcontext(Starter(functools.partial(_write_starter, options)))

    def write_webhook(self, project: Project, gvk: GVK, verb: str, name: str) -> NewContent:
        path = f"playbooks/{name}.yml"
        project.files.create(path, _TEMPLATES.render(f"webhooks/{verb}.yml", gvk=gvk, project=project.name))
        return NewContent({"playbook": path}, ["playbooks/"])


def _write_starter(options: StarterOptions, project: Project, kind: Kind, stem: str) -> NewContent:
    has_role = options.generate_role or not options.generate_playbook
    role, needed = (
        ("built_in_role", Starter.BUILT_IN_RULE) if kind.gvk.is_built_in else ("role", Starter.RULE)
    )
    values = {"kind": kind, "stem": stem, "image": Starter.IMAGE, "has_role": has_role}
    values |= {"role": role, "variable": resource_variable(kind.gvk)}
    entry, paths = {"role": stem}, []
    if has_role:
        _TEMPLATES.render_folder(project.files, role, f"roles/{stem}", **values)
        paths.append("roles/")
    if options.generate_playbook:
        path = options.playbook_path or f"playbooks/{stem}.yml"
        project.files.create(path, _TEMPLATES.render("playbook.yml", **values))
        entry = {"playbook": path}
        paths.append(options.playbook_path or "playbooks/")
    return NewContent(entry, paths, permissions=Permissions(watched=[needed]))
