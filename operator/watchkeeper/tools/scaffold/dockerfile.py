"""Edits a project's Dockerfile, so that the image has what new content needs."""

import re

from watchkeeper.backends.authoring import NewContent, Requirements, authoring_of
from watchkeeper.project.backend import Backend, backends
from watchkeeper.project.dockerfile import Dockerfile
from watchkeeper.project.project import Project
from watchkeeper.tools.shipping.images import bases_of

_COPIES_WATCHES = re.compile(r"^COPY watches\.yaml ", re.M)


def add_to_image(project: Project, content: NewContent) -> None:
    dockerfile = project.layout.dockerfile
    for backend in backends().values():
        if any(each.key in content.entry for each in backend.contents):
            prepare_image(project, backend)
    for path in content.image_paths if project.files.exists(dockerfile) else ():
        text = project.files.read(dockerfile)
        source = rf"(\.|(\./)?{re.escape(path.rstrip('/'))})/?"
        if not re.search(rf"^\s*(COPY|ADD)\s(.*\s)?{source}\s+\S", text, re.M | re.I):
            project.files.write(dockerfile, text.rstrip("\n") + f"\nCOPY {path} ${{HOME}}/{path}\n")


def prepare_image(project: Project, backend: Backend) -> None:
    """Give the image a base that can run this backend, and a step that installs what its content needs."""
    _widen_base(project, backend)
    if requirements := authoring_of(backend).requirements:
        _add_requirements(project, requirements)


def _widen_base(project: Project, backend: Backend) -> None:
    files, path = project.files, project.layout.dockerfile
    text = files.read(path) if files.exists(path) else ""
    for base in bases_of(Dockerfile(text, path, project.root).image, {}):
        if backend.runs_in(base.variant):
            continue
        wider = base.widened(backend)
        edited = re.sub(rf"(?<![\w./-]){re.escape(str(base))}(?![\w.-])", str(wider), text)
        if edited == text:  # Build arguments put its name together.
            files.notes.append(f"{base} can't run the new content; make {path} start from {wider}.")
        else:
            files.write(path, edited)
            files.notes.append(f"{path} now starts from {wider}, since {base} can't run the new content.")


def _add_requirements(project: Project, requirements: Requirements) -> None:
    files, dockerfile, path = project.files, project.layout.dockerfile, requirements.path
    is_new = not files.exists(path)
    if is_new:
        files.create(path, requirements.text)
    if not files.exists(dockerfile) or requirements.is_installed_by(text := files.read(dockerfile)):
        return
    if not is_new:  # It may list tools for development, which the image can't or shouldn't install.
        files.notes.append(requirements.advice(dockerfile))
        return
    # Ahead of the content, the slow step is cached when only the content changes.
    if found := list(_COPIES_WATCHES.finditer(text)):
        place = found[-1].start()
        files.write(dockerfile, f"{text[:place]}{requirements.steps}\n\n{text[place:]}")
    else:
        files.write(dockerfile, text.rstrip("\n") + f"\n{requirements.steps}\n")
