"""The steps of a migration, in order. Nothing is written until all of them have passed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from watchkeeper.backends.authoring import UpstreamPin, authoring_of, by_backend
from watchkeeper.project.layout import WATCHES
from watchkeeper.project.pins import Package
from watchkeeper.project.pod import Pod
from watchkeeper.project.project import Project
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.project.watches.model import Watch
from watchkeeper.support.errors import UserError
from watchkeeper.tools.migrate import dockerfile, kinds, makefile, metrics, packages, permissions
from watchkeeper.tools.migrate.dockerfile import Image
from watchkeeper.tools.migrate.journal import Journal
from watchkeeper.tools.migrate.pod import Deployment, FlagCheck, check_flags, is_electing
from watchkeeper.tools.migrate.report import Report


@dataclass(frozen=True, kw_only=True)
class Options:
    refusal: FlagCheck
    is_check: bool = False
    keeps_release: bool | None = None  # With None, a project that is still upstream's keeps it.
    dockerfile: Path | None = None
    watches_files: Sequence[Path] = ()


def migrate(root: Path, options: Options) -> Report:
    project = Project(root)
    journal = Journal(project.files)
    _Migration(project, journal, options).run()
    if not options.is_check:
        with project.changing():
            pass
    return journal.report(is_saved=not options.is_check)


class _Migration:
    def __init__(self, project: Project, journal: Journal, options: Options) -> None:
        self._project, self._journal, self._options = project, journal, options
        own = project.image()
        path = os.path.relpath(options.dockerfile, project.root) if options.dockerfile else own and own.path
        self._image = Image(project, path) if path else None
        self._origin = self._image and self._image.origin
        self._pod = project.pod()
        self._watches = self._read_watches(self._pod)
        used = [backend for watch in self._watches for backend in watch.backends]
        self._backends = list(dict.fromkeys([*used, *([self._origin.backend] if self._origin else [])]))

    def run(self) -> None:
        journal, image = self._journal, self._image
        # These come first, while the Dockerfile's lines are where the pins say that they are.
        pins = packages.lift_conflicts(journal, (image or self._project).pins().packages)
        upstreams = (authoring_of(backend).upstream for backend in self._backends)
        wanted = [each.pin for each in upstreams if each and each.pin]
        wanted = [pin for pin in wanted if self._needs(pin, pins)]
        if image:
            dockerfile.rebase(journal, image, self._backends)
        for pin in wanted:
            packages.add_pin(journal, image, pin, pins)
        if image:
            dockerfile.check_steps(journal, image)
        else:
            dockerfile.report_missing(journal, self._project.root)
        self._update_pod()
        makefile.update(journal, is_rebased=bool(image and image.is_ours))
        self._check_content()

    def _read_watches(self, pod: Pod) -> list[Watch]:
        """A project may have one file for each type of cluster, and all of them must go on working."""
        root = self._project.root
        named = pod.source_of(pod.flag("--watches-file") or WATCHES)
        found = [root / named, *sorted(root.glob("watches*.y*ml"))]
        files = self._options.watches_files or list(dict.fromkeys(filter(Path.is_file, found)))
        if not files:
            raise UserError(
                f"{root} has no {WATCHES}; run this in the folder of an Ansible or Helm operator, "
                "or name the file with --watches-file"
            )
        watches: list[Watch] = []
        for file in files:
            try:
                loaded = load_watches(file)
            except UserError as error:
                if not self._origin and not (self._image and self._image.is_ours):
                    raise
                # It may name a role that only the image has, and the Dockerfile says enough to go on.
                advice = f"The content was not checked, since the watches file does not load here: {error}"
                self._journal.by_hand("", 0, advice)
                continue
            watches += loaded.watches
            for warning in loaded.warnings:
                self._journal.note("Content", "", 0, warning)
        return watches

    def _needs(self, pin: UpstreamPin, pins: Sequence[Package]) -> bool:
        """Tell whether the pin must be added. If the user wants to be rid of it, it is removed."""
        journal, image, keeps = self._journal, self._image, self._options.keeps_release
        own = packages.own_pin(pins, pin)
        if keeps is False:
            if not packages.remove_pin(journal, image, pin) and own:
                advice = (
                    "This pin is the project's own, so it stays. To move to the current release, remove it."
                )
                journal.by_hand(own.path, own.line, advice, own.text)
            return False
        if own:
            if own.text != pin.requirement:
                advice = f"The project chooses its release itself. Upstream's image has {pin.release}."
                journal.note(packages.PINS, own.path, own.line, advice, own.text)
            return False
        if image and image.first and self._origin and (self._origin.release or pin.since) < pin.since:
            advice = (
                f"This image is from before {pin.release}, the oldest that Watchkeeper runs. Test with care."
            )
            journal.note(packages.PINS, image.path, image.first.line, advice, self._origin.image)
        return keeps or image is None or self._origin is not None

    def _update_pod(self) -> None:
        journal, image = self._journal, self._image
        deployment = Deployment.of(journal, self._pod)
        built = (image.parsed().last(name) for name in ("ENTRYPOINT", "CMD")) if image else ()
        lines = [(image.path, each.words()) for each in built if image and each]
        if deployment:
            had_sidecar = deployment.remove_log_sidecar()
            is_old = had_sidecar or bool(self._origin and (self._origin.release or (1,)) < (1,))
            if is_old and not any(is_electing(words) for _, words in (*lines, *deployment.command_lines())):
                deployment.elect_leader()
            deployment.raise_memory(self._watches)
            deployment.mount_tmp()
            lines += deployment.command_lines()
        else:
            advice = (
                "No Deployment or ClusterServiceVersion was found. Wherever the pod is written, give it a "
                "memory limit of 384Mi or more, and a writable /tmp."
            )
            journal.by_hand("", 0, advice)
        for path, words in lines:
            check_flags(journal, path, words, self._options.refusal)
        elects = any(is_electing(words) for _, words in lines)
        permissions.update(journal, self._project, self._watches, deployment, elects=elects)

    def _check_content(self) -> None:
        project, journal, sources = self._project, self._journal, set[Path]()
        for authoring, own in by_backend(self._watches):
            sources |= authoring.sources(project, own)
            journal.add("Content", authoring.differences(project, own))
            if pin := authoring.upstream and authoring.upstream.pin:
                topic = f"With a later release than {pin.release}"
                journal.add(topic, authoring.differences_without_pin(project, own))
        metrics.check(journal, self._watches, sources)
        kinds.check(journal, project, self._watches, sources)
