- name: Make the account that applications use
  hosts: localhost
  gather_facts: false
  vars:
    account_secret: "{{ ansible_operator_meta.name }}-account"
  tasks:
    - name: Look for the account
      kubernetes.core.k8s_info:
        kind: Secret
        namespace: "{{ ansible_operator_meta.namespace }}"
        name: "{{ account_secret }}"
      register: found
      no_log: true

    # The lookup gives another password each time, so an account that exists must be left alone.
    - name: Make the account if it is missing
      kubernetes.core.k8s:
        definition:
          apiVersion: v1
          kind: Secret
          type: kubernetes.io/basic-auth
          metadata:
            name: "{{ account_secret }}"
            namespace: "{{ ansible_operator_meta.namespace }}"
          stringData:
            username: app
            password: "{{ lookup('password', '/dev/null', length=32, chars='ascii_letters,digits') }}"
      when: not found.resources
      no_log: true

    - name: Tell the later steps where the account is
      ansible.builtin.set_fact:
        step_output:
          secret: "{{ account_secret }}"
