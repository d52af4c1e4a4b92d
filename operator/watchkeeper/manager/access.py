"""Lets the API server decide who may call one of our endpoints."""

import hashlib
import time
from collections import OrderedDict, defaultdict

import orjson
from aiohttp import web

from watchkeeper.kube.client import Client
from watchkeeper.kube.errors import KubeError
from watchkeeper.kube.objects import Obj
from watchkeeper.manager.endpoints import Route

# Answers are cached for as long as controller-runtime caches them.
_TOKEN_SECONDS = 60.0
_ALLOWED_SECONDS = 300.0
_DENIED_SECONDS = 30.0
_ANSWERS_KEPT = 1024
_UNAUTHORIZED = "Unauthorized: send a service account's bearer token"


class AccessReviews:
    def __init__(self, client: Client) -> None:
        self._client = client
        # For each kind of review, by a digest of its spec: when the answer expires, and its status.
        self._answers = defaultdict[str, OrderedDict[bytes, tuple[float, Obj]]](OrderedDict)

    def protect(self, route: Route) -> Route:
        async def protected(request: web.BaseRequest) -> web.Response:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            verb, is_bearer = request.method.lower(), scheme.lower() == "bearer" and token.isascii()
            try:
                if not (user := await self._user(token.strip() if is_bearer else "")):
                    return web.Response(status=401, text=_UNAUTHORIZED)
                if not await self._may(user, verb, request.path):
                    rule = f"{{nonResourceURLs: [{request.path}], verbs: [{verb}]}}"
                    return web.Response(status=403, text=f"Forbidden: {user.get('username')} lacks {rule}")
            except KubeError as error:
                return web.Response(status=500, text=f"Cannot review the token: {error}")
            return await route(request)

        return protected

    async def _user(self, token: str) -> Obj:
        status = await self._review("authentication", "TokenReview", {"token": token}) if token else {}
        return status["user"] if status.get("authenticated") else {}

    async def _may(self, user: Obj, verb: str, path: str) -> bool:
        spec: Obj = {name: user[name] for name in ("uid", "groups", "extra") if name in user}
        spec |= {"user": user.get("username"), "nonResourceAttributes": {"verb": verb, "path": path}}
        return bool((await self._review("authorization", "SubjectAccessReview", spec)).get("allowed"))

    async def _review(self, group: str, kind: str, spec: Obj) -> Obj:
        answers, key = self._answers[kind], hashlib.sha256(orjson.dumps(spec)).digest()
        expires_at, status = answers.get(key, (0.0, {}))
        if time.monotonic() < expires_at:
            return status
        review = await self._client.create({"apiVersion": f"{group}.k8s.io/v1", "kind": kind, "spec": spec})
        status = review.get("status") or {}
        seconds = _ALLOWED_SECONDS if status.get("allowed") else _DENIED_SECONDS
        answers[key] = time.monotonic() + (_TOKEN_SECONDS if kind == "TokenReview" else seconds), status
        if len(answers) > _ANSWERS_KEPT:
            answers.popitem(last=False)
        return status
