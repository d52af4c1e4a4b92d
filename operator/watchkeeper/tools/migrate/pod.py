"""Edits the operator's pod where it would not work as it is, and checks its command line."""

import math
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.manager.capacity import MIB, memory_needs
from watchkeeper.project.files import Files
from watchkeeper.project.pod import Pod
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.yaml_text import Document, KeyPath
from watchkeeper.support.errors import UserError
from watchkeeper.tools.migrate.journal import Journal, line_of
from watchkeeper.tools.migrate.walking import texts_under

# Given a flag with its value, this says why `operator run` refuses it, if it does.
FlagCheck = Callable[[Sequence[str]], str | None]

_ELECTION_FLAG = re.compile(r"--(leader-elect|enable-leader-election)(=true)?|--sharded")
_PATCH_FOLDERS = ("config/default", "config/manager")
_MEMORY_STEP = 128 * MIB
_DEPLOYMENT = re.compile(r"^kind: *[\"']?Deployment\b", re.M)
_OF_OPERATORS = re.compile(r"leader-elect|WATCH_NAMESPACE|ANSIBLE_GATHERING|--watches-file")
_OLD_PROGRAM = 'Only operator-sdk 0.x starts in this way. Start ["/tini", "--", "operator", "run"].'


class Deployment:
    """Where the operator's pod is written: in a Deployment, or in a ClusterServiceVersion."""

    def __init__(self, journal: Journal, pod: Pod, path: str, index: int, spec: KeyPath) -> None:
        self.path, self.index = path, index
        self._journal, self._pod, self._spec = journal, pod, spec

    @classmethod
    def of(cls, journal: Journal, pod: Pod) -> "Deployment | None":
        if pod.path is None:
            return None
        text = journal.files.read(pod.path)
        for index in range(len(load_documents(text, pod.path))):
            document = Document(text, pod.path, index)
            listed = ("spec", "install", "spec", "deployments")
            starts = [(), *((*listed, number) for number in range(len(document.items(*listed))))]
            for spec in ((*start, "spec", "template", "spec") for start in starts):
                if pod.container.get("name") in _names(document.items(*spec, "containers")):
                    return cls(journal, pod, pod.path, index, spec)
        return None

    @property
    def document(self) -> Document:
        return Document(self._journal.files.read(self.path), self.path, self.index)

    @property
    def account(self) -> str | None:
        name: str | None = self.document.get(*self._spec, "serviceAccountName")
        return name

    @property
    def names_its_namespaces(self) -> bool:
        """Tell whether it never watches all of them. Under OLM, whoever installs it decides."""
        is_set = bool(self._pod.variables("own").get("WATCH_NAMESPACE"))
        return is_set and "olm.targetNamespaces" not in str(self._pod.container)

    @property
    def _container(self) -> KeyPath:
        names = _names(self.document.items(*self._spec, "containers"))
        return (*self._spec, "containers", names.index(self._pod.container.get("name")))

    def _edit(self, reason: str, change: Callable[[Document], None]) -> None:
        line = line_of(self.document.text, self.index, self._container)
        self._journal.edit_yaml(self.path, self.index, reason, change, line)

    def remove_log_sidecar(self) -> bool:
        for number, container in enumerate(self.document.items(*self._spec, "containers")):
            if "ao-logs" in str(container.get("command")) and number != self._container[-1]:
                reason = (
                    "Remove the sidecar that ran ao-logs, which the base lacks. The operator logs each task."
                )
                self._edit(reason, partial(Document.remove, path=(*self._spec, "containers", number)))
                return True
        return False

    def raise_memory(self, watches: Sequence[Watch]) -> None:
        from kubernetes.utils import parse_quantity

        path = (*self._container, "resources", "limits", "memory")
        idle, per_run = memory_needs(watches)
        with suppress(ValueError):  # A script may fill the limit in later.
            if (limit := self.document.get(*path)) and parse_quantity(limit) < idle + per_run:
                reason = f"The operator needs about {idle // MIB} MiB, and {per_run // MIB} MiB for each run."
                self._edit(reason, partial(Document.put, path=path, value=_enough_memory(watches)))

    def mount_tmp(self) -> None:
        document, container = self.document, self._container
        mounted = {
            posixpath.normpath(str(each.get("mountPath")))
            for each in document.items(*container, "volumeMounts")
        }
        if not document.get(*container, "securityContext", "readOnlyRootFilesystem") or "/tmp" in mounted:
            return
        name = "operator-tmp" if "tmp" in _names(document.items(*self._spec, "volumes")) else "tmp"

        def change(edited: Document) -> None:
            edited.append((*container, "volumeMounts"), [{"name": name, "mountPath": "/tmp"}])
            edited.append((*self._spec, "volumes"), [{"name": name, "emptyDir": {}}])

        self._edit("The root is read-only, and the operator writes to /tmp.", change)

    def elect_leader(self) -> None:
        """operator-sdk 0.x always took a lock, and needed no flag for that."""
        name = self.document.get(*self._spec[:-3], "name") or self.document.get("metadata", "name")
        has_name = "OPERATOR_NAME" in self._pod.variables("") or self._pod.flag("--leader-election-id")
        flags = ["--leader-elect", *([] if has_name else [f"--leader-election-id={name}"])]
        command = self._pod.dockerfile and self._pod.dockerfile.last("CMD")
        if command and not any(map(self._pod.container.get, ("command", "args"))):
            flags = [*command.words(), *flags]  # A container's `args` replace the image's CMD.
        reason = "Let one pod at a time do the runs, as operator-sdk 0.x always did."
        self._edit(reason, partial(Document.append, path=(*self._container, "args"), items=flags))

    def command_lines(self) -> Iterator[tuple[str, list[str]]]:
        """Yield the container's own words, and those that kustomize's patches give it, with their files."""
        own = self.document.get(*self._container)
        yield self.path, _words(own)
        for path in _patches(self._journal.files):
            with suppress(UserError):  # Kustomize reports that.
                for patch in load_documents(self._journal.files.read(path), path):
                    yield from ((path, words) for words in _patched_words(patch, own.get("name")))


def _names(items: list[Any]) -> list[str | None]:
    return [each.get("name") if isinstance(each, dict) else None for each in items]


def _words(container: Obj) -> list[str]:
    return [str(word) for key in ("command", "args") for word in container.get(key) or ()]


def _patches(files: Files) -> Iterator[str]:
    """Yield the files that a kustomization beside them names outside of comments."""
    for folder in _PATCH_FOLDERS:
        if files.exists(listing := f"{folder}/kustomization.yaml"):
            named = set(re.findall(r"[\w.-]+", re.sub(r"#.*", "", files.read(listing))))
            yield from (path for path in files.listing(folder) if posixpath.basename(path) in named)


def _patched_words(patch: Any, name: str | None) -> Iterator[list[str]]:
    match patch:
        case {"spec": {"template": {"spec": {"containers": list(containers)}}}}:
            yield from (_words(each) for each in containers if _names([each]) == [name])
        case list(operations):
            for each in operations:
                if isinstance(each, dict) and re.search(r"/containers/0/args(/|$)", str(each.get("path"))):
                    value = each.get("value", [])
                    yield list(map(str, value if isinstance(value, list) else [value]))


def is_electing(words: Sequence[str]) -> bool:
    return any(map(_ELECTION_FLAG.fullmatch, words))


def report_missing(journal: Journal, watches: Sequence[Watch], content: Collection[Path]) -> None:
    """The pod may be in a chart that installs the operator, whose templates can't be edited as YAML."""
    advice = (
        "No plain Deployment or ClusterServiceVersion was found. Wherever the pod is written, give it a "
        f"writable /tmp, no memory limit below {_enough_memory(watches)}, and --leader-elect. "
        "Remove any sidecar that runs ao-logs."
    )
    texts = texts_under(journal.files.root, (".yaml", ".yml", ".j2"), content)
    found = [(file, text) for file, text in texts if _DEPLOYMENT.search(text) and _OF_OPERATORS.search(text)]
    for file, text in found:
        journal.by_hand(journal.path_of(file), len(_DEPLOYMENT.split(text)[0].split("\n")), advice)
    if not found:
        journal.by_hand("", 0, advice)


def _enough_memory(watches: Sequence[Watch]) -> str:
    """Return a round limit that lets two runs go at once."""
    idle, per_run = memory_needs(watches)
    return f"{math.ceil((idle + 2 * per_run) / _MEMORY_STEP) * _MEMORY_STEP // MIB}Mi"


def refused(words: Sequence[str], refusal: FlagCheck) -> Iterator[tuple[str, str]]:
    """Yield each word of a command line that keeps the operator from starting, with the advice."""
    yield from (
        (word, _OLD_PROGRAM) for word in words if word in ("/usr/local/bin/entrypoint", "exec-entrypoint")
    )
    waiting = list(words[words.index("run") + 1 :] if "run" in words else words)
    # Any other program, such as a script around the operator, has flags of its own.
    while waiting and waiting[0].startswith("-"):
        flag = [waiting.pop(0)]
        # A value may start with a dash too, as that of --ansible-args does.
        if waiting and "=" not in flag[0]:
            is_value = refusal(flag) and not refusal([*flag, waiting[0]])
            flag += [waiting.pop(0)] if is_value or not waiting[0].startswith("-") else []
        if advice := refusal(flag):
            yield flag[0], advice


def check_flags(journal: Journal, path: str, words: Sequence[str], refusal: FlagCheck) -> None:
    """A flag is never removed for the user, since only they know what it was for."""
    for word, advice in refused(words, refusal):
        lines = enumerate(journal.files.read(path).split("\n"), 1)
        line = next((number for number, text in lines if word in text.partition("#")[0]), 1)
        journal.by_hand(path, line, advice, word)
