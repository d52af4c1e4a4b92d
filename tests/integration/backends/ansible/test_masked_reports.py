"""What a role itself writes to conditions and Events."""

from scripted_operator import secret
from watchkeeper.testing import condition


def test_a_password_is_masked_and_the_resources_name_is_not(stage, cluster):
    cluster.create(secret("db", username="postgres", password="p@ss word/1234"))
    tasks = """
        - {k8s_info: {kind: Secret, name: db, namespace: HOME}, register: found}
        - set_fact:
            said: "postgresql-0 refused {{ password }} in db://{{ password | urlencode }}@host"
          vars: {password: "{{ found.resources[0].data.password | b64decode }}"}
        - operator_sdk.util.k8s_status:
            api_version: %s
            kind: Script
            name: postgresql
            namespace: HOME
            conditions: [{type: Connected, status: "False", reason: Refused, message: "{{ said }}"}]
        - operator_sdk.util.k8s_event:
            {name: refused, namespace: HOME, reason: Refused, message: "{{ said }}"}
    """.replace("%s", stage.kinds["Script"].api_version)
    resource = cluster.wait_ready(cluster.create(stage.resource(tasks, name="postgresql")))
    shown = "postgresql-0 refused ******** in db://********@host"
    assert condition(resource, "Connected")["message"] == shown
    assert cluster.get("Event", "refused")["message"] == shown
    assert "********ql" not in stage.operator.logs + str(resource)
