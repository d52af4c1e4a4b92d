# Played once in the server, so that no run has to fill Python's and Ansible's caches. It touches nothing.
- hosts: localhost
  gather_facts: false
  strategy: linear
  become: false
  tasks:
    - ansible.builtin.set_fact:
        warm_up: {text: "{{ item | to_json | from_yaml }}", items: ["{{ item }}"]}
      loop: [a, b, c]
      when: item is defined
    - block:
        - ansible.builtin.assert: {that: warm_up.text | length == 1}
        - ansible.builtin.debug: {var: warm_up}
          register: shown
        - ansible.builtin.fail: {msg: "{{ lookup('ansible.builtin.vars', 'shown') }}"}
      rescue:
        - ansible.builtin.debug: {msg: skipped}
          when: false
    # It fails as it checks its arguments, before it looks for a cluster.
    - kubernetes.core.k8s_info: {no_such_option: "{{ item }}"}
      loop: [a, b, c]
      ignore_errors: true
