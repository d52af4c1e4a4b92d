"""Webhooks that are Python functions."""

import copy
import types
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from watchkeeper.api.access import Access
from watchkeeper.api.admission import Admission, Conversion, Denied
from watchkeeper.api.edits import Edit
from watchkeeper.api.resource import Resource
from watchkeeper.api.values import Misfit, Shape, plain
from watchkeeper.backends.python.calling import Invocation, needs_shared_loop
from watchkeeper.backends.python.declaration import Handler
from watchkeeper.backends.python.importing import import_function
from watchkeeper.backends.python.program import accepts, annotation_of, resource_class_of
from watchkeeper.backends.python.threads import Job
from watchkeeper.kube.objects import GVK, Obj
from watchkeeper.project.watches.model import Watch
from watchkeeper.project.watches.webhooks import Webhook
from watchkeeper.proxy.session import Session
from watchkeeper.support.errors import UserError
from watchkeeper.webhooks.hooks import Runner, Verdict


@dataclass(frozen=True)
class _Form:
    """How an object is shown to a function. Fields that the form doesn't know are kept."""

    read: Callable[[Obj], Any]
    write: Callable[[Any, Obj], Obj]  # From the changed value and the object that it was read from.


class FunctionRunner(Runner):
    slots = 32

    def __init__(self, watch: Watch, webhook: Webhook) -> None:
        """Imports the function and checks its signature. Raises UserError."""
        assert isinstance(webhook.content, Handler)
        self._gvk = watch.gvk
        self._mutates = webhook.type == "mutating"
        self._function = import_function(webhook.content)
        self._takes_client = accepts(self._function, 2)
        self._blocked: list[Job] = []
        wanted = Conversion if webhook.type == "conversion" else Admission
        try:
            self._forms = _forms(self._function, wanted, watch)
        except TypeError as error:
            raise UserError(f"{webhook.content.location}: {webhook.content} {error}") from error

    async def admit(self, request: Obj, session: Session) -> Verdict:
        form = self._forms.get(self._gvk.api_version) or self._forms[None]
        raw, old = request.get("object") or request["oldObject"], request.get("oldObject")
        warnings: list[str] = []
        admission: Admission[Any] | None = None

        def prepare() -> Admission[Any]:
            nonlocal admission
            admission = Admission(
                operation=request["operation"],
                object=form.read(raw),
                old_object=_read_old(form, old, warnings),
                user=request.get("userInfo") or {},
                dry_run=bool(request.get("dryRun")),
                warnings=warnings,
            )
            return admission

        try:
            returned = await self._call(prepare, session, request.get("namespace") or "")
        except Denied as denial:
            return Verdict(str(denial) or "no reason was given", warnings=list(map(str, warnings)))
        except Misfit as error:
            if admission is None:
                return Verdict(f"the {self._gvk.kind} is invalid: {error}", code=422)
            raise
        assert admission is not None
        if returned is not None:  # `return False` must not pass for a refusal, and let the request in.
            fix = "change `object` in place" if self._mutates else "to refuse, raise Denied"
            raise UserError(f"it returned a {type(returned).__name__}; return nothing, and {fix}")
        changed = form.write(admission.object, raw) if self._mutates else None
        return Verdict(warnings=list(map(str, warnings)), changed=changed)

    async def convert(self, obj: Obj, api_version: str, session: Session) -> object:
        form = self._forms.get(obj["apiVersion"]) or self._forms.get(None)
        if form is None:
            raise UserError(f"its annotation has no class for {obj['apiVersion']}; add one to the union")
        namespace = (obj.get("metadata") or {}).get("namespace") or ""
        converted = await self._call(
            lambda: Conversion(object=form.read(obj), desired_api_version=api_version), session, namespace
        )
        if isinstance(converted, Resource):
            return converted.to_dict() | {"apiVersion": _version_of(type(converted), self._gvk)}
        return plain(converted)

    async def _call(self, prepare: Callable[[], object], session: Session, namespace: str) -> Any:
        self._blocked = [job for job in self._blocked if not job.finished.done()]
        if len(self._blocked) >= self.slots:  # Nothing can stop a thread, so they must not pile up.
            raise UserError(
                f"{len(self._blocked)} earlier calls are still blocked; give what blocks a timeout"
            )
        call = Invocation(
            Access(session, session.client), namespace, on_shared_loop=needs_shared_loop(self._function)
        )
        client = [call.client_for(self._function)] if self._takes_client else []
        try:
            # Prepared in the thread, since a model's validators are the user's code too.
            return await call.run(lambda: self._function(prepare(), *client))
        finally:
            if job := call.blocked_job:
                self._blocked.append(job)


def _read_old(form: _Form, old: Obj | None, warnings: list[str]) -> Any:
    try:
        return old and form.read(old)
    except Misfit as error:  # A refusal would leave no way to mend it.
        warnings.append(f"the stored object is invalid, so this change was not compared with it: {error}")
        return None


def _forms(function: Callable[..., Any], wanted: type, watch: Watch) -> dict[str | None, _Form]:
    """Return them by apiVersion, with None for any. Raises TypeError, with the rest of a sentence."""
    name = wanted.__name__
    if not (accepts(function, 1) or accepts(function, 2)):
        raise TypeError(f"must take ({name.lower()}) or ({name.lower()}, client)")
    try:
        annotation = annotation_of(function, 0)
    except Exception as error:
        raise TypeError(f"has a type that can't be found ({error}); import it at run time") from error
    if annotation is not Any and (typing.get_origin(annotation) or annotation) is not wanted:
        raise TypeError(f"takes a {annotation!r}; annotate it as watchkeeper.{name}")
    [inner] = typing.get_args(annotation) or [Any]
    is_union = typing.get_origin(inner) in (typing.Union, types.UnionType)
    forms = dict(_form(each, watch) for each in (typing.get_args(inner) if is_union else [inner]))
    if not forms.keys() & {None, watch.gvk.api_version}:
        raise TypeError(f"takes no class of {watch.gvk.api_version}, which its entry is for")
    return forms


def _form(annotation: Any, watch: Watch) -> tuple[str | None, _Form]:
    if resource_class := resource_class_of(annotation):

        def read(obj: Obj) -> Resource[Any, Any]:
            resource = resource_class(plain(obj))
            resource.vars = copy.deepcopy(watch.vars)
            return resource

        version = None if resource_class is Resource else _version_of(resource_class, watch.gvk)
        return version, _Form(read, lambda resource, _: resource.to_dict())
    if annotation is Any or (typing.get_origin(annotation) or annotation) in (dict, Mapping):
        return None, _Form(plain, lambda value, _: plain(value))
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        shape = Shape(annotation)

        def parse(obj: Obj) -> Any:
            return shape.parse(obj, watch.gvk.kind, extra="ignore")

        return watch.gvk.api_version, _Form(
            parse, lambda model, obj: Edit(shape.dump(parse(obj)), shape.dump(model)).applied_to(plain(obj))
        )
    raise TypeError(f"takes a {annotation!r}; use a Resource class, a Pydantic model or a dict")


def _version_of(resource_class: type[Resource[Any, Any]], entry: GVK) -> str:
    return resource_class.__definition__.api_version or entry.api_version
