"""A storage service on loopback. Run this file to try the operator by hand."""

import http.server
import itertools
import json
import queue
import threading
from contextlib import suppress
from urllib.parse import parse_qs, urlsplit


class StorageService(http.server.ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.buckets = {}
        self.made = []  # The tag of every bucket that was ever made.
        self.is_healthy = True
        self.listeners = []
        self._by_key = {}
        self._ids = itertools.count(1)
        self._stall = None

    def tagged(self, tag):
        return [bucket for bucket in list(self.buckets.values()) if bucket["tag"] == tag]

    def create(self, key, tag):
        if key not in self._by_key:
            bucket = {"id": f"b-{next(self._ids)}", "tag": tag, "versioning": False, "objects": 0}
            self.buckets[bucket["id"]] = self._by_key[key] = bucket
            self.made.append(tag)
        return self._by_key[key]

    def change(self, bucket_id, **fields):
        self.buckets[bucket_id].update(fields)
        self._announce(self.buckets[bucket_id]["tag"])

    def remove(self, bucket_id):
        self._announce(self.buckets.pop(bucket_id)["tag"])

    def end_streams(self):
        self._announce(None)
        self.listeners = []

    def stall(self, moment):
        """Hold the next call at a moment such as "after POST". Return two events: it is there, and go on."""
        self._stall = moment, threading.Event(), threading.Event()
        return self._stall[1:]

    def reach(self, moment):
        if self._stall and self._stall[0] == moment:
            (_, reached, released), self._stall = self._stall, None
            reached.set()
            released.wait()

    def _announce(self, tag):
        for listener in self.listeners:
            listener.put(tag)


class _Handler(http.server.BaseHTTPRequestHandler):
    def serve(self):
        service, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        service.reach(f"before {self.command}")
        status, answer = 200, None
        match self.command, url.path.split("/")[1:]:
            case "GET", ["health"]:
                status = 200 if service.is_healthy else 503
            case "GET", ["changes"]:
                self.stream()
                return
            case "GET", ["buckets"]:
                answer = service.tagged(parse_qs(url.query)["tag"][0])
            case "POST", ["buckets"]:
                answer = service.create(self.headers["Idempotency-Key"], body["tag"])
            case "PATCH", ["buckets", bucket_id] if bucket_id in service.buckets:
                service.change(bucket_id, **body)
            case "DELETE", ["buckets", bucket_id] if bucket_id in service.buckets:
                service.remove(bucket_id)
            case _:
                status = 404
        service.reach(f"after {self.command}")
        with suppress(ConnectionError):
            self.begin(status)
            self.wfile.write(json.dumps(answer).encode())

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def stream(self):
        self.server.listeners.append(tags := queue.SimpleQueue())
        with suppress(ConnectionError):
            self.begin(200)
            while tag := tags.get():
                self.wfile.write(f"{tag}\n".encode())

    def begin(self, status):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    StorageService(8099).serve_forever()
