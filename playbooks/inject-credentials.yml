# A mutating webhook. A Pod with the annotation `example.com/credentials: SECRET_NAME` gets an init
# container that copies that Secret's `token` into a volume in memory, which every container mounts.
- name: Give a Pod its credentials
  hosts: localhost
  gather_facts: false
  vars:
    pod: "{{ admission.object }}"
    secret_name: "{{ pod.metadata.annotations['example.com/credentials'] | default('') }}"
    volume:
      name: injected-credentials
      emptyDir: {medium: Memory, sizeLimit: 1Mi}
    mount:
      name: injected-credentials
      mountPath: /var/run/credentials
    init_container:
      name: fetch-credentials
      image: busybox:1.37
      command: [sh, -c, 'printenv TOKEN > /var/run/credentials/token']
      env:
        - name: TOKEN
          valueFrom: {secretKeyRef: {name: "{{ secret_name }}", key: token}}
  tasks:
    # One task, because each costs time while the API server waits. Only what is missing is added.
    - name: Add the volume, the init container and the mounts
      when: secret_name != ''
      ansible.builtin.set_fact:
        admission_object: >-
          {%- set spec = admission.object.spec -%}
          {%- set changes = {'initContainers': [], 'containers': []} -%}
          {%- set volumes = spec.volumes | default([], true) -%}
          {%- set inits = spec.initContainers | default([], true) -%}
          {%- set first = [] if init_container.name in inits | map(attribute='name') else [init_container] -%}
          {%- set our_mount = mount -%}
          {%- for key, containers in [('initContainers', first + inits), ('containers', spec.containers)] -%}
            {%- for container in containers -%}
              {%- set mounts = container.volumeMounts | default([], true) -%}
              {%- set added = [] if our_mount.mountPath in mounts | map(attribute='mountPath') else [our_mount] -%}
              {%- set _ = changes[key].append(container | combine({'volumeMounts': mounts + added})) -%}
            {%- endfor -%}
          {%- endfor -%}
          {%- set added = [] if volume.name in volumes | map(attribute='name') else [volume] -%}
          {{ admission.object | combine({'spec': spec | combine(changes, {'volumes': volumes + added})}) }}
