"""Checks roles and playbooks without running them, for `operator validate`."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import orjson

from watchkeeper.backends.ansible import search_paths
from watchkeeper.backends.ansible.authoring.includes import Includes, Place
from watchkeeper.backends.ansible.declaration import Playbook, Role
from watchkeeper.backends.ansible.engine import Engine, Launch
from watchkeeper.backends.ansible.output.failures import split_error
from watchkeeper.backends.ansible.runner import play_for
from watchkeeper.backends.ansible.variables import variables_for
from watchkeeper.kube.objects import Obj
from watchkeeper.project.project import Project
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.scratch import ScratchFolder

# An import's name may come from the resource, and there is none here.
_NEEDS_A_RESOURCE = re.compile(r"is undefined|has no attribute")


def check(project: Project, watches: Sequence[Watch]) -> list[str]:
    """Return the errors in the watches' roles and playbooks, each as `file:line: cause`."""
    used = {content: watch for watch in watches for content in watch.contents}
    contents = {content: watch for content, watch in used.items() if isinstance(content, Role | Playbook)}

    async def check_all(folder: Path) -> list[str]:
        env = search_paths.engine_environment(project.collections_path)
        engine = Engine("fast", env, [search_paths.OUR_COLLECTIONS])
        errors = []
        try:
            for content, watch in contents.items():
                roles = search_paths.roles_path(content, project.roles_path)
                errors += await _check(engine, content, watch, roles, folder)
        finally:
            await engine.close()
        return [error.replace(f"{Path.cwd()}/", "") for error in dict.fromkeys(errors)]

    with ScratchFolder() as folder:
        return asyncio.run(check_all(folder))


async def _check(
    engine: Engine, content: Role | Playbook, watch: Watch, roles_path: list[Path], folder: Path
) -> list[str]:
    includes = Includes(content, roles_path)
    errors = [*includes.errors, *_template_errors(content, includes)]
    variables = variables_for(watch, {"metadata": {"name": "example", "namespace": "default"}})
    probe = folder / "probe.json"
    launch = Launch(
        playbook=probe,
        folder=folder,
        unsafe_vars=variables.data,
        extravars=variables.templated,
        roles_path=roles_path,
        args=["--syntax-check"],
    )
    first = play_for(content, False) if isinstance(content, Role) else {"import_playbook": str(content.path)}
    waiting = includes.found
    while True:  # Ansible stops at the first error, so the file at fault is left out of the next round.
        probe.write_bytes(orjson.dumps([first, *map(_play_importing, waiting)]))
        ending = await engine.run(launch, lambda _event: None)
        if ending.code == 0:
            return errors
        file, line, cause = split_error(ending.output or f"Ansible exited with status {ending.code}")
        place = f"{file}:{line}" if file and file != str(probe) else str(content.path)
        if not _NEEDS_A_RESOURCE.search(cause) and not any(error.startswith(f"{place}:") for error in errors):
            errors.append(f"{place}: {cause}")
        others = [each for each in waiting if each.file != Path(file).resolve()]
        if len(others) == len(waiting):
            return errors
        waiting = others


def _play_importing(included: Place) -> Obj:
    """A role's file is imported through the role, which brings its modules and collections."""
    role, task = included.role, Obj(import_tasks=str(included.file))
    if role and included.file.is_relative_to(tasks := role.path.resolve() / "tasks"):
        name = role.collection_name or str(role.path)
        task = {"import_role": {"name": name, "tasks_from": str(included.file.relative_to(tasks))}}
    return {"hosts": "localhost", "collections": included.collections, "tasks": [task]}


def _template_errors(content: Role | Playbook, includes: Includes) -> Iterator[str]:
    environment = jinja2.Environment(extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"])
    beside = [content.path.parent] if isinstance(content, Playbook) else []
    files = [file for home in (*beside, *includes.roles) for file in sorted(home.glob("templates/**/*.j2"))]
    for file in files:
        try:
            if not (text := file.read_text(encoding="utf-8", errors="replace")).startswith("#jinja2:"):
                environment.parse(text)
        except jinja2.TemplateSyntaxError as error:
            yield f"{file}:{error.lineno}: {error.message}"
        except OSError as error:
            yield f"{file}: cannot read it ({error.strerror})"
