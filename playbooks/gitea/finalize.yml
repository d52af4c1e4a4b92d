# Garbage collection would remove both Deployments, but at once and after the resource is gone. This stops
# them in order and first, so that a new Gitea of the same name never shares the volume with the old one.
- name: Stop Gitea and keep its data
  hosts: localhost
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    - name: Stop Gitea, then its database
      loop: ["{{ gitea_name }}", "{{ gitea_database }}"]
      kubernetes.core.k8s:
        state: absent
        api_version: apps/v1
        kind: Deployment
        namespace: "{{ gitea_namespace }}"
        name: "{{ item }}"
        delete_options: {propagationPolicy: Foreground}
        wait: true
        wait_sleep: 1

    - name: Say what is left
      operator_sdk.util.k8s_event:
        namespace: "{{ gitea_namespace }}"
        name: "{{ gitea_name }}.data-kept"
        type: Normal
        reason: DataKept
        message: "The data is kept. To erase it: kubectl delete pvc,secret {{ gitea_name }}"
        involvedObject:
          apiVersion: v1
          kind: PersistentVolumeClaim
          namespace: "{{ gitea_namespace }}"
          name: "{{ gitea_name }}"
      failed_when: false # A namespace that is being deleted takes no new Events.
