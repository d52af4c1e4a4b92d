- name: The Kubernetes modules
  hosts: localhost
  gather_facts: false
  collections: [kubernetes.core, operator_sdk.util]
  module_defaults:
    kubernetes.core.k8s: {namespace: "{{ home }}"}
  tasks:
    - k8s: {template: settings.yml.j2}
    - kubernetes.core.k8s:
        apply: true
        definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: applied}, data: {text: "{{ item }}"}}
      loop: [!unsafe "{{ é }}", !unsafe "{{ é }}"]
      diff: true
    - k8s: {definition: {apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: hidden-word}}}
      no_log: true
    - {k8s: {kind: ConfigMap, name: one, state: absent}, check_mode: true}
    - {k8s: {definition: {apiVersion: v1, kind: ConfigMap, metadata: {name: Not_Valid}}}, ignore_errors: true}
    - k8s_json_patch: {kind: ConfigMap, name: two, namespace: "{{ home }}", patch: [{op: add, path: /data/more, value: x}]}
    - k8s_info: {kind: ConfigMap, namespace: "{{ home }}", label_selectors: [set=pair]}
      register: pair
      until: pair.resources | length == 2
    - name: Other credentials get other rights
      k8s_info: {kind: Secret, namespace: "{{ home }}", kubeconfig: "{{ guest }}"}
      ignore_errors: true
    - name: So do those of a task's environment, for that task alone
      k8s_info: {kind: ConfigMap, name: two, namespace: "{{ home }}"}
      environment: "{{ item }}"
      loop:
        - {K8S_AUTH_KUBECONFIG: "{{ guest }}"}
        - {UNRELATED: value}
      ignore_errors: true
    - name: A task's own host and token borrow nothing from the kubeconfig
      debug: {msg: "{{ query('kubernetes.core.k8s', kind='ConfigMap', namespace=home, host=server, api_key='wrong', errors='ignore') }}"}
    - debug: {msg: "{{ lookup('k8s', kind='ConfigMap', resource_name='two', namespace=home).data }} {{ 'apps' in lookup('k8s', cluster_info='api_groups') }}"}
    - {name: "slow: a worker between two tasks that share a connection", debug: {msg: "{{ query('k8s', kind='Secret', namespace=home) | length }}"}, timeout: 60}
    - k8s_status: {api_version: "{{ widgets }}", kind: Widget, name: sample, namespace: "{{ home }}", status: {phase: done}}
    - requeue_after: {time: 1m}
