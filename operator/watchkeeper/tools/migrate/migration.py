"""The steps of a migration, in order. Nothing is written until all of them have passed."""

import os
import re
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.backends.authoring import authoring_of, by_backend
from watchkeeper.project.layout import WATCHES
from watchkeeper.project.project import Project
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.tools.migrate import dockerfile, kinds, makefile, metrics, packages, permissions, pod
from watchkeeper.tools.migrate.dockerfile import Image
from watchkeeper.tools.migrate.journal import Journal
from watchkeeper.tools.migrate.report import BY_HAND, Report

CONTENT = "Content"


@dataclass(frozen=True, kw_only=True)
class Options:
    refusal: pod.FlagCheck
    is_check: bool = False
    keeps_release: bool | None = None  # With None, a project that is still upstream's keeps it.
    dockerfile: Path | None = None
    watches_files: Sequence[Path] = ()


def migrate(root: Path, options: Options) -> Report:
    project = Project(root)
    journal = Journal(project.files)
    with nullcontext() if options.is_check else project.changing():
        _Migration(project, journal, options).run()
    return journal.report(is_saved=not options.is_check)


class _Migration:
    def __init__(self, project: Project, journal: Journal, options: Options) -> None:
        self._project, self._journal, self._options = project, journal, options
        own = project.image()
        path = os.path.relpath(options.dockerfile, project.root) if options.dockerfile else own and own.path
        self._image = Image(project, path) if path else None
        self._origin = self._image.origin if self._image else None
        self._pod = project.pod()
        self._by_file = self._read_watches()
        self._watches = [watch for listed in self._by_file.values() for watch in listed]
        used = [backend for watch in self._watches for backend in watch.backends]
        self._backends = list(dict.fromkeys([*used, *([self._origin.backend] if self._origin else [])]))
        parts = by_backend(self._watches)
        self._sources = {file for authoring, own in parts for file in authoring.sources(project, own)}
        folders = {content.folder.resolve() for watch in self._watches for content in watch.contents}
        self._content = self._sources | (folders - {project.root.resolve()})

    def run(self) -> None:
        self._update_image()
        self._update_pod()
        makefile.update(self._journal, is_rebased=bool(self._image and self._image.is_ours))
        self._check_content()
        metrics.check(self._journal, self._watches, self._content)
        kinds.check(self._journal, self._project, self._by_file, self._sources)

    def _read_watches(self) -> dict[Path, Sequence[Watch]]:
        """A project may have one file for each type of cluster, and all of them must go on working."""
        root = self._project.root
        named = self._pod.source_of(self._pod.flag("--watches-file") or WATCHES)
        found = filter(Path.is_file, [root / named, *sorted(root.glob("watches*.y*ml"))])
        if not (files := self._options.watches_files or list(dict.fromkeys(found))):
            raise UserError(
                f"{root} has no {WATCHES}; run this in the folder of an Ansible or Helm operator, "
                "or name the file with --watches-file"
            )
        watches: dict[Path, Sequence[Watch]] = {}
        for file in files:
            try:
                loaded = load_watches(file)
            except UserError as error:
                if not self._origin and not (self._image and self._image.is_ours):
                    raise
                # It may name a role that only the image has, and the Dockerfile says enough to go on.
                advice = (
                    "This file does not load here, so its content was not checked. Mend it, and run again."
                )
                self._add_messages(BY_HAND, file, str(error).split("\n"), advice)
            else:
                watches[file] = loaded.watches
                self._add_messages(CONTENT, file, loaded.warnings, "Upstream passed over these in silence.")
        return watches

    def _add_messages(self, topic: str, file: Path, messages: Sequence[str], advice: str) -> None:
        for message in messages:
            found = re.match(r"[^:]+:(\d+): (.*)", message)
            line, text = (int(found[1]), found[2]) if found else (1, message)
            self._journal.note(topic, self._journal.path_of(file), line, advice, text)

    def _update_image(self) -> None:
        journal, image = self._journal, self._image
        # The pins come first, while the Dockerfile's lines are where the pins say that they are.
        pins = (image or self._project).pins()
        authorings = [authoring_of(backend) for backend in self._backends]
        for authoring in authorings:
            journal.add(packages.PINS, authoring.about_pins(self._project, pins))
        standing = packages.lift_conflicts(journal, pins.packages)
        offered = [each.upstream.pin for each in authorings if each.upstream and each.upstream.pin]
        keeps = self._options.keeps_release
        wanted = [pin for pin in offered if packages.settle(journal, image, pin, standing, keeps=keeps)]
        if image:
            dockerfile.rebase(journal, image, self._backends)
        for pin in wanted:
            packages.add_pin(journal, image, pin, pins.packages)
        if image:
            dockerfile.check_steps(journal, image)
        else:
            dockerfile.report_missing(journal, self._project.root, self._backends)

    def _update_pod(self) -> None:
        journal, image = self._journal, self._image
        built = (image.parsed().last(name) for name in ("ENTRYPOINT", "CMD")) if image else ()
        lines = [(image.path, each.words()) for each in built if image and each]
        if deployment := pod.Deployment.of(journal, self._pod):
            had_sidecar = deployment.remove_log_sidecar()
            is_old = had_sidecar or bool(self._origin and (self._origin.release or (1,)) < (1,))
            if is_old and not any(
                pod.is_electing(words) for _, words in (*lines, *deployment.command_lines())
            ):
                deployment.elect_leader()
            deployment.raise_memory(self._watches)
            deployment.mount_tmp()
            lines += deployment.command_lines()
        else:
            pod.report_missing(journal, self._watches, self._content)
        for path, words in lines:
            pod.check_flags(journal, path, words, self._options.refusal)
        elects = any(pod.is_electing(words) for _, words in lines)
        permissions.update(journal, self._project, self._watches, deployment, elects=elects)

    def _check_content(self) -> None:
        for authoring, own in by_backend(self._watches):
            self._journal.add(CONTENT, authoring.differences(self._project, own))
            if pin := authoring.upstream and authoring.upstream.pin:
                topic = f"With a later release than {pin.release}"
                self._journal.add(topic, authoring.differences_without_pin(self._project, own))
