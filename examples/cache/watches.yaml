- group: cache.example.com
  version: v1
  kind: Cache
  timeout: 10m
  steps:
    - name: account
      playbook: playbooks/account.yml

    - name: server
      chart: helm-charts/valkey
      values:
        image:
          tag: "{{ spec.version }}"
        auth:
          username: "{{ secret(outputs.account.secret).username }}"
          password: "{{ secret(outputs.account.secret).password }}"
        maxmemory: "{{ spec.memoryMiB }}mb"
        maxmemoryPolicy: "{{ spec.eviction }}"
        resources:
          requests: {cpu: 100m}
          # Valkey needs room beside its data, for clients' buffers and for fragmentation.
          limits: {memory: "{{ spec.memoryMiB * 3 // 2 }}Mi"}
      wait: true
      waitTimeout: 2m
      test: true

    - name: binding
      handler: controllers.binding:publish

  status:
    endpoint: "{{ outputs.binding.host }}:{{ outputs.binding.port }}"
    version: "{{ outputs.binding.version }}"
    binding: {name: "{{ outputs.binding.secret }}"}
