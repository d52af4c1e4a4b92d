"""Publishes what an application needs to connect, laid out as servicebinding.io specifies."""

from base64 import b64decode, b64encode
from urllib.parse import quote

from watchkeeper import Client, Resource, reconciler


@reconciler(manages=["Secret"], reads=["Service"])
def publish(cache: Resource, client: Client) -> None:
    """This runs only once the server has passed its test, so a password that it refuses is not given out."""
    account = client.get("Secret", cache.run.outputs["account"]["secret"])
    username, password = (b64decode(account["data"][key]).decode() for key in ("username", "password"))

    # The chart names its Service after the release.
    service = client.get("Service", cache.run.outputs["server"]["name"])
    host = f"{service['metadata']['name']}.{cache.namespace}.svc"
    port = service["spec"]["ports"][0]["port"]

    name = f"{cache.name}-binding"
    entries = {
        "type": "redis",  # Client libraries know the protocol by this name.
        "provider": "valkey",
        "host": host,
        "port": str(port),
        "username": username,
        "password": password,
        "uri": f"redis://{quote(username, safe='')}:{quote(password, safe='')}@{host}:{port}",
    }
    client.apply(
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "servicebinding.io/redis",
            "metadata": {"name": name},
            "data": {key: b64encode(text.encode()).decode() for key, text in entries.items()},
        }
    )
    cache.output = {"secret": name, "host": host, "port": port, "version": cache.spec["version"]}
