import threading
from pathlib import Path

import pytest
from storage_service import StorageService

from watchkeeper.testing import condition, eventually


@pytest.fixture(scope="module")
def service():
    with StorageService() as service:
        threading.Thread(target=service.serve_forever, args=[0.05], daemon=True).start()
        yield service
        service.end_streams()
        service.shutdown()


@pytest.fixture(scope="module")
def operator(service, start_module_operator):
    return start_module_operator(Path(__file__).parents[1], env={"STORAGE_URL": service.url})


@pytest.fixture
def tag(operator, cluster):
    return f"{cluster.namespace}/photos"


def new(name="photos"):
    head = {"apiVersion": "storage.example.com/v1", "kind": "Bucket"}
    return head | {"metadata": {"name": name}, "spec": {"versioning": True}}


def kill_at(moment, service, operator, act):
    """Kill the operator while the service holds its call. Return the event that lets that call go on."""
    reached, released = service.stall(moment)
    act()
    eventually(reached.is_set)
    operator.kill()
    return released


def wait_for_message(cluster, resource, text):
    eventually(lambda: text in condition(cluster.get(resource), "Ready")["message"])


@pytest.mark.parametrize("moment", ["before POST", "after POST"])
def test_a_kill_during_creation_makes_no_second_bucket(service, operator, cluster, tag, moment):
    released = kill_at(moment, service, operator, lambda: cluster.create(new()))
    operator.start()
    resource = cluster.wait_ready(cluster.get("Bucket", "photos"))
    reached, let_go = service.stall("after POST")
    released.set()
    let_go.set()
    if moment == "before POST":  # The call of the killed operator is served only now.
        eventually(reached.is_set)
    assert service.made.count(tag) == 1
    assert service.buckets[resource["status"]["id"]]["versioning"]


def test_the_id_is_saved_before_the_run_goes_on(service, operator, cluster, tag):
    kill_at("before PATCH", service, operator, lambda: cluster.create(new())).set()
    try:
        assert cluster.get("Bucket", "photos")["status"] == {"id": service.tagged(tag)[0]["id"]}
    finally:
        operator.start()


def test_a_bucket_whose_id_was_never_saved_is_not_leaked(service, operator, cluster, tag):
    kill_at("after POST", service, operator, lambda: cluster.create(new())).set()
    cluster.delete("Bucket", "photos")
    operator.start()
    cluster.wait_gone("Bucket", "photos")
    assert (service.made.count(tag), service.tagged(tag)) == (1, [])


def test_a_change_in_the_service_is_put_right(service, operator, cluster, tag):
    bucket = service.buckets[cluster.wait_ready(cluster.create(new()))["status"]["id"]]
    before = operator.metric("bucket_corrections_total")
    service.change(bucket["id"], versioning=False)
    eventually(lambda: bucket["versioning"])
    eventually(lambda: operator.metric("bucket_corrections_total") == before + 1)
    assert any(record.get("bucket") == bucket["id"] for record in operator.records)

    service.end_streams()
    service.change(bucket["id"], versioning=False)
    eventually(lambda: bucket["versioning"])


def test_a_lost_bucket_is_reported_and_not_replaced(service, cluster, tag):
    resource = cluster.wait_ready(cluster.create(new()))
    service.remove(resource["status"]["id"])
    wait_for_message(cluster, resource, "is gone")
    assert service.made.count(tag) == 1


def test_a_bucket_is_deleted_only_once_it_is_empty(service, cluster, tag):
    resource = cluster.wait_ready(cluster.create(new()))
    service.change(resource["status"]["id"], objects=3)
    cluster.delete(resource)
    wait_for_message(cluster, resource, "still has objects")
    service.change(resource["status"]["id"], objects=0)
    cluster.wait_gone(resource)
    assert service.tagged(tag) == []


def test_a_forged_id_deletes_no_other_bucket(service, cluster, tag):
    other = service.create("other", "elsewhere/photos")
    resource = cluster.wait_ready(cluster.create(new()))
    cluster.delete(cluster.set_status(resource, {"id": other["id"]}))
    cluster.wait_gone(resource)
    assert other["id"] in service.buckets


def test_the_operator_is_not_ready_while_the_service_is_down(service, operator):
    service.is_healthy = False
    assert (operator.probe("/readyz"), operator.probe("/healthz")) == (503, 200)
    service.is_healthy = True
    assert operator.probe("/readyz") == 200
