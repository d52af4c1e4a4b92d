"""A handler's exec and logs, against a real kubelet."""

import os
from datetime import UTC, datetime, timedelta

import pytest

from handler_client import handler_client
from pod_specs import container, pod
from watchkeeper import ApiError, ExecFailed
from watchkeeper.testing import eventually


async def test_commands_and_logs(node, cluster, shell_image):
    cluster.wait_for("ServiceAccount", "default")
    main = container(image=shell_image, command=["sh", "-c", "echo one; echo two; exec sleep infinity"])
    shell = cluster.create(pod("shell", main, terminationGracePeriodSeconds=0))
    eventually(lambda: cluster.get(shell)["status"]["phase"] == "Running", 120)
    data = os.urandom(12 << 20)
    async with handler_client(node.kubeconfig, cluster.namespace) as (client, _):
        assert (await client.exec(shell, ["cat"], stdin=data, timeout=60)).stdout_bytes == data
        assert (await client.exec(shell, ["cat"], timeout=60)).stdout == ""
        assert (await client.exec(shell, ["printf", "%s|", "$HOME; *", ""])).stdout == "$HOME; *||"
        with pytest.raises(ExecFailed, match=r"sh exited with 7 in .*: wrong$"):
            await client.exec(shell, ["sh", "-c", "echo wrong >&2; exit 7"])
        with pytest.raises(ApiError, match="not found"):
            await client.exec(shell, ["no-such-program"])
        with pytest.raises(ValueError, match="printed more than"):
            await client.exec(shell, ["yes"])
        with pytest.raises(TimeoutError, match="may still be running"):
            await client.exec(shell, ["sleep", "60"], timeout=0.5)

        assert await client.logs(shell, since=timedelta(hours=1)) == "one\ntwo\n"
        assert await client.logs(shell, tail=1) == "two\n"
        assert await client.logs(shell, since=datetime.now(UTC) + timedelta(hours=1)) == ""
        with pytest.raises(ValueError, match="more than 7 bytes"):
            await client.logs(shell, limit=7)
        assert await client.evict(shell)
