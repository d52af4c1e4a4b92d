# Each key of a Gitea's spec overrides the variable of its snake-cased name.
image: docker.io/gitea/gitea:1.24-rootless
postgresql_image: docker.io/library/postgres:17-alpine
volume_size: 1Gi
storage_class_name: ""
root_url: "http://{{ gitea_name }}.{{ gitea_namespace }}.svc:3000/"
disable_registration: false

gitea_namespace: "{{ ansible_operator_meta.namespace }}"
gitea_name: "{{ ansible_operator_meta.name }}-gitea"
gitea_database: "{{ gitea_name }}-postgresql"
gitea_labels:
  app.kubernetes.io/name: gitea
  app.kubernetes.io/instance: "{{ ansible_operator_meta.name }}"
