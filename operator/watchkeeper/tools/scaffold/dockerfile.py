"""Edits a project's Dockerfile, so that the image has what new content needs."""

import re

from watchkeeper.backends.authoring import NewContent, Requirements
from watchkeeper.project.project import Project

_COPIES_WATCHES = re.compile(r"^COPY watches\.yaml ", re.M)


def add_to_image(project: Project, content: NewContent) -> None:
    dockerfile = project.layout.dockerfile
    if content.requirements:
        _add_requirements(project, content.requirements)
    for path in content.image_paths if project.files.exists(dockerfile) else ():
        text = project.files.read(dockerfile)
        source = rf"(\.|(\./)?{re.escape(path.rstrip('/'))})/?"
        if not re.search(rf"^\s*(COPY|ADD)\s(.*\s)?{source}\s+\S", text, re.M | re.I):
            project.files.write(dockerfile, text.rstrip("\n") + f"\nCOPY {path} ${{HOME}}/{path}\n")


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
