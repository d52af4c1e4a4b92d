import pytest

from helpers import write_files
from watchkeeper.project.watches.loader import load_watches
from watchkeeper.support.errors import UserError

CONTENT = {
    "roles/app/tasks/main.yml": "[]",
    "playbooks/app.yml": "[]",
    "helm-charts/app/Chart.yaml": "name: app",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in ("ANSIBLE_ROLES_PATH", "ANSIBLE_COLLECTIONS_PATH", "ANSIBLE_COLLECTIONS_PATHS"):
        monkeypatch.delenv(name, raising=False)
    folder = write_files(tmp_path.resolve() / "project", CONTENT)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def load(project):
    def load(content, **search_paths):
        write_files(project, {"watches.yaml": content})
        return load_watches(project / "watches.yaml", **search_paths)

    return load


@pytest.fixture
def refusal(load):
    def refusal(content):
        with pytest.raises(UserError) as caught:
            load(content)
        return str(caught.value)

    return refusal
