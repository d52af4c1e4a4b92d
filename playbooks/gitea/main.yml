- name: Run Gitea on PostgreSQL
  hosts: localhost
  gather_facts: false
  vars_files: [vars/main.yml]
  tasks:
    # The Secret and the volume are annotated `ownership: keep`. They outlive the resource, and a new one of
    # the same name finds its data again.
    - name: Look for the password
      kubernetes.core.k8s_info:
        kind: Secret
        namespace: "{{ gitea_namespace }}"
        name: "{{ gitea_name }}"
      register: gitea_secret
      no_log: true

    - name: Generate the password, once
      when: gitea_secret.resources | length == 0
      kubernetes.core.k8s:
        definition: "{{ lookup('template', 'secret.yaml.j2') }}"
      no_log: true

    # No `apply` here: most of a claim cannot change once it exists.
    - name: Claim the volume
      kubernetes.core.k8s:
        definition: "{{ lookup('template', 'volume.yaml.j2') }}"

    - name: Run PostgreSQL
      kubernetes.core.k8s:
        apply: true
        definition: "{{ lookup('template', 'postgresql.yaml.j2') }}"

    - name: Configure Gitea
      kubernetes.core.k8s:
        apply: true
        definition: "{{ lookup('template', 'config.yaml.j2') }}"

    - name: Run Gitea
      kubernetes.core.k8s:
        apply: true
        definition: "{{ lookup('template', 'gitea.yaml.j2') }}"

    - name: Publish the URL
      operator_sdk.util.k8s_status:
        api_version: git.example.com/v1alpha1
        kind: Gitea
        namespace: "{{ gitea_namespace }}"
        name: "{{ ansible_operator_meta.name }}"
        status:
          url: "{{ root_url }}"
