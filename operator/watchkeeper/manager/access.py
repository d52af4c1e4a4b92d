"""Lets the API server decide who may call one of our endpoints."""

import hashlib
import time
from collections import OrderedDict
from typing import Generic, TypeVar

import orjson
from aiohttp import web

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj
from watchkeeper.manager.endpoints import Route

T = TypeVar("T")

# Answers are cached for as long as controller-runtime caches them.
_TOKEN_SECONDS = 60.0
_ALLOWED_SECONDS = 300.0
_DENIED_SECONDS = 30.0
_ANSWERS_KEPT = 1024


class _Answers(Generic[T]):
    def __init__(self) -> None:
        self._kept: OrderedDict[bytes, tuple[float, T]] = OrderedDict()

    def get(self, key: bytes) -> T | None:
        until, answer = self._kept.get(key, (0.0, None))
        return answer if time.monotonic() < until else None

    def put(self, key: bytes, answer: T, seconds: float) -> None:
        self._kept[key] = time.monotonic() + seconds, answer
        if len(self._kept) > _ANSWERS_KEPT:
            self._kept.popitem(last=False)


class AccessReviews:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._users = _Answers[Obj]()
        self._verdicts = _Answers[bool]()

    def protect(self, route: Route) -> Route:
        async def protected(request: web.BaseRequest) -> web.Response:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            verb = request.method.lower()
            try:
                user = (
                    await self._user(token.strip()) if scheme.lower() == "bearer" and token.isascii() else {}
                )
                if not user:
                    return web.Response(
                        status=401, text="Unauthorized: send a service account's bearer token"
                    )
                if not await self._may(user, verb, request.path):
                    rule = f"{{nonResourceURLs: [{request.path}], verbs: [{verb}]}}"
                    return web.Response(status=403, text=f"Forbidden: {user.get('username')} lacks {rule}")
            except KubeError as error:
                return web.Response(status=500, text=f"Cannot review the token: {error}")
            return await route(request)

        return protected

    async def _user(self, token: str) -> Obj:
        key = hashlib.sha256(token.encode()).digest()
        user = self._users.get(key) if token else {}
        if user is None:
            status = await self._review("authentication", "TokenReview", {"token": token})
            user = status["user"] if status.get("authenticated") else {}
            self._users.put(key, user, _TOKEN_SECONDS)
        return user

    async def _may(self, user: Obj, verb: str, path: str) -> bool:
        spec: Obj = {name: user[name] for name in ("uid", "groups", "extra") if name in user}
        spec |= {"user": user.get("username"), "nonResourceAttributes": {"verb": verb, "path": path}}
        key = orjson.dumps(spec)
        allowed = self._verdicts.get(key)
        if allowed is None:
            allowed = bool((await self._review("authorization", "SubjectAccessReview", spec)).get("allowed"))
            self._verdicts.put(key, allowed, _ALLOWED_SECONDS if allowed else _DENIED_SECONDS)
        return allowed

    async def _review(self, group: str, kind: str, spec: Obj) -> Obj:
        review = await self._client.create({"apiVersion": f"{group}.k8s.io/v1", "kind": kind, "spec": spec})
        return review.get("status") or {}
