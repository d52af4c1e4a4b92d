"""A file that `k8s_cp` sent is in the pod when the next task starts."""

import asyncio
import json
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

from engines import show, write_playbook
from helpers import write_files
from loopback_servers import kubeconfig

V4, V5 = "v4.channel.k8s.io", "v5.channel.k8s.io"
STDIN, RESULT, END_OF_INPUT = b"\x00", b"\x03", b"\xff\x00"
DOCUMENTS = {
    "/version": {"major": "1", "minor": "34"},
    "/apis": {"kind": "APIGroupList", "groups": []},
    "/api/v1": {
        "kind": "APIResourceList",
        "resources": [{"name": "pods", "kind": "Pod", "namespaced": True}],
    },
    "/api/v1/namespaces/home/pods/host": {
        "apiVersion": "v1",
        "kind": "Pod",
        "status": {"containerStatuses": [{"name": "main", "started": True}]},
    },
}


@asynccontextmanager
async def slow_pod(protocol):
    """A pod whose files are this machine's. Its `tar` starts late, and not at all if the caller hangs up."""
    inputs = []

    async def document(request):
        return web.json_response(DOCUMENTS[request.path.rstrip("/")])

    async def execute(request):
        socket = web.WebSocketResponse(protocols=[protocol])
        await socket.prepare(request)
        command, data = request.query.getall("command"), b""
        if request.query["stdin"].lower() == "true":
            data = (await socket.receive_bytes()).removeprefix(STDIN)
            if command[0] == "tar":  # Busybox's waits for the end of its input.
                inputs.append((await socket.receive()).data)
                if inputs[-1] != END_OF_INPUT:
                    return socket
            await asyncio.sleep(0.2)
        process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
        await process.communicate(data)
        result = {"status": "Failure" if process.returncode else "Success"}
        await socket.send_bytes(RESULT + json.dumps(result).encode())
        await socket.close()
        return socket

    app = web.Application()
    app.add_routes([web.get("/{pod:.*}/exec", execute), web.get("/{path:.*}", document)])
    async with TestServer(app) as server:
        yield str(server.make_url("")), inputs


def copy_and_read(fast, folder, protocol):
    copy = {"namespace": "home", "pod": "host", "remote_path": str(folder / "copy"), "content": "whole"}
    read = show(f"lookup('file', '{folder}/copy', errors='ignore')")
    playbook = write_playbook(folder, {"kubernetes.core.k8s_cp": copy}, read)

    async def play():
        async with slow_pod(protocol) as (url, inputs):
            config = write_files(folder, {"kubeconfig": kubeconfig(url)}) / "kubeconfig"
            played = await fast.play_async(playbook, env={"K8S_AUTH_KUBECONFIG": str(config)})
        return played.messages, inputs

    return fast.loop.run(play())


def test_the_next_task_finds_the_file(fast, tmp_path):
    assert copy_and_read(fast, tmp_path, V5)[0] == ["whole"]


def test_an_older_server_is_sent_no_end_of_input_and_the_task_still_ends(fast, tmp_path):
    assert END_OF_INPUT not in copy_and_read(fast, tmp_path, V4)[1]
