"""The server leaves out libraries that the Kubernetes client seldom needs, and a run can still use them."""

from engines import SyncEngine, show, write_playbook
from helpers import write_files

PLUGIN = """
    import sys
    from kubernetes.client import api_client
    from kubernetes.config import kube_config
    from kubernetes.stream import ws_client

    def use(url):
        return [
            "requests" in sys.modules or "pydantic" in sys.modules,
            ws_client.should_bypass_proxies(url, no_proxy="near.example"),
            kube_config.OAuth2Session(client_id="id").client_id,
            kube_config.oauthlib.oauth2.rfc6749.errors.InvalidClientIdError.status_code,
            api_client.parse("2020-01-02").day,
            api_client.ApiResponse(status_code=200, data=None, raw_data=b"").status_code,
            api_client.ApiClient().sanitize_for_serialization(sys.modules["pydantic"].SecretStr("word")),
        ]

    class FilterModule:
        def filters(self): return {"use": use}
"""


def test_they_are_imported_at_their_first_use(run_folder, tmp_path):
    playbook = write_playbook(write_files(tmp_path, {"filter_plugins/use.py": PLUGIN}), show("url | use"))
    with SyncEngine("fast", run_folder) as fast:
        played = fast.play(playbook, extravars={"url": "https://near.example"})
    assert played.messages == [[False, True, "id", 400, 2, 200, "word"]]
