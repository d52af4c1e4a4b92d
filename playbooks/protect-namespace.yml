# A validating webhook, which refuses to delete a Namespace labelled `example.com/protected: "true"`.
- name: Guard a protected Namespace
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Refuse while the label is there
      when: admission.old_object.metadata.labels['example.com/protected'] | default('') == 'true'
      ansible.builtin.fail:
        msg: >-
          the Namespace {{ admission.old_object.metadata.name }} is protected;
          to delete it, first remove its label example.com/protected
