"""A fourth backend, whole. Its content is a text file, which a run copies into a ConfigMap.

As a webhook, the file lists the names that are refused.
"""

from dataclasses import dataclass

from watchkeeper.backends.authoring import Authoring
from watchkeeper.backends.provider import Provider
from watchkeeper.controller.executor import Executor, Outcome
from watchkeeper.project.backend import Backend
from watchkeeper.project.rules import rule
from watchkeeper.project.watches.content import PathContent, not_found
from watchkeeper.project.watches.keys import Flag
from watchkeeper.project.watches.steps import Options
from watchkeeper.webhooks.hooks import Runner, Verdict


@dataclass(frozen=True)
class Note(PathContent):
    """A text file."""

    key = "note"

    @classmethod
    def find(cls, name, section, search):
        places = search.places(name)
        if not places[0].is_file():
            section.error(cls.key, not_found(name, places))
        return cls(places[0])


@dataclass(frozen=True)
class NoteOptions(Options):
    apply_to = "notes"

    upper_case: Flag = False
    """Write the text in capitals."""


class NoteExecutor(Executor):
    def __init__(self, watch):
        self._watch = watch

    async def apply(self, run):
        text = self._watch.content.path.read_text()
        metadata = {"name": run.ref.name, "namespace": run.ref.namespace}
        data = {"text": text.upper() if NoteOptions.of(self._watch).upper_case else text}
        await run.session.client.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
        )
        return Outcome()

    async def finalize(self, run):
        return Outcome()


class NoteWebhook(Runner):
    slots = 1

    def __init__(self, note):
        self._refused = note.path.read_text().split()

    async def admit(self, request, session):
        return Verdict("that name is taken" if request["name"] in self._refused else None)

    async def convert(self, obj, api_version, session):
        return obj | {"apiVersion": api_version}


class NoteProvider(Provider):
    async def executor(self, watch):
        return NoteExecutor(watch)

    async def webhook(self, watch, webhook):
        return NoteWebhook(webhook.content)


class NoteAuthoring(Authoring):
    def check(self, project, watches):
        notes = [content for watch in watches for content in watch.contents if isinstance(content, Note)]
        return [f"{note} is empty" for note in notes if not note.path.read_text()]


BACKEND = Backend(
    provider="toy_backend:NoteProvider",
    authoring="toy_backend:NoteAuthoring",
    contents=(Note,),
    options=NoteOptions,
    plan_caveat="Notes are harmless.",
    rules=(rule("", ["limitranges"], ["get"]),),
)
