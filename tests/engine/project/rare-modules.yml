- name: The rest of kubernetes.core's API modules
  hosts: localhost
  gather_facts: false
  collections: [kubernetes.core, operator_sdk.util]
  tasks:
    - k8s:
        namespace: "{{ home }}"
        server_side_apply: {field_manager: test}
        apply: true
        definition:
          apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            selector: {matchLabels: {app: web}}
            template:
              metadata: {labels: {app: web}}
              spec: {containers: [{name: web, image: example.invalid/web}]}
      no_log: true  # Its status races with the Deployment controller.
    - k8s_scale: {api_version: apps/v1, kind: Deployment, name: web, namespace: "{{ home }}", replicas: 0, wait: false}
      no_log: true
    - {k8s_rollback: {api_version: apps/v1, kind: Deployment, name: absent, namespace: "{{ home }}"}, ignore_errors: true}
    - k8s_service: {name: web, namespace: "{{ home }}", definition: {spec: {clusterIP: None}}}
      # The module of 2.3 crashes on either engine.
      when: lookup('community.general.collection_version', 'kubernetes.core') is version('2.4', '>=')
    - k8s: {kind: ConfigMap, name: web, namespace: "{{ home }}"}
    - {k8s_info: {kind: NoSuchKind}}
    - {k8s_cluster_info: , register: cluster, no_log: true}
    - debug: {var: cluster.version.server}
    - {k8s_log: {name: absent, namespace: "{{ home }}"}, ignore_errors: true}
    - {k8s_exec: {pod: absent, namespace: "{{ home }}", command: date}, ignore_errors: true}
    - {k8s_cp: {pod: absent, namespace: "{{ home }}", remote_path: /a, content: a}, ignore_errors: true}
    - {k8s_drain: {name: absent, state: cordon}, ignore_errors: true}
    - {k8s_taint: {name: absent, taints: [{key: a, effect: NoSchedule}]}, ignore_errors: true}
