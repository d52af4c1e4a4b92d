# `apply` also removes what a template no longer holds, and changes nothing if all is as it should be.
- name: Run Memcached
  kubernetes.core.k8s:
    apply: true
    definition: "{{ lookup('template', 'deployment.yaml.j2') }}"

- name: Give each server a DNS record
  kubernetes.core.k8s:
    apply: true
    definition: "{{ lookup('template', 'service.yaml.j2') }}"
