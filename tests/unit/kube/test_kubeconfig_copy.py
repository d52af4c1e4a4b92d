from helpers import write_files
from watchkeeper.kube.credentials.kubeconfig import find_context


def test_a_context_can_be_saved_alone_in_another_folder(tmp_path):
    user = {"tokenFile": "token", "exec": {"command": "./login", "args": ["a/b"]}, "as": "ada"}
    cluster = {"server": "https://127.0.0.1:1", "certificate-authority": "ca.crt"}
    files = {
        "a/config": {"current-context": "other", "clusters": [{"name": "c", "cluster": cluster}]},
        "b/config": {
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "named", "context": {"cluster": "c", "user": "u", "namespace": "shop"}}],
        },
    }
    write_files(tmp_path, files)
    copy = find_context([tmp_path / name for name in files], "named").as_kubeconfig()

    found = find_context([write_files(tmp_path, {"c/config": copy}) / "c/config"], None)

    assert (found.name, found.namespace) == ("named", "shop")
    assert found.cluster.fields == cluster | {"certificate-authority": f"{tmp_path}/a/ca.crt"}
    plugin = {"command": f"{tmp_path}/b/login", "args": ["a/b"]}
    assert found.user.fields == {"tokenFile": f"{tmp_path}/b/token", "exec": plugin, "as": "ada"}
