# community.kubernetes was renamed to kubernetes.core. This keeps its names working.
requires_ansible: ">=2.18"

plugin_routing:
  action:
    helm: {redirect: kubernetes.core.helm}
    helm_info: {redirect: kubernetes.core.helm_info}
    helm_plugin: {redirect: kubernetes.core.helm_plugin}
    helm_plugin_info: {redirect: kubernetes.core.helm_plugin_info}
    helm_repository: {redirect: kubernetes.core.helm_repository}
    k8s: {redirect: kubernetes.core.k8s}
    k8s_cluster_info: {redirect: kubernetes.core.k8s_cluster_info}
    k8s_exec: {redirect: kubernetes.core.k8s_exec}
    k8s_info: {redirect: kubernetes.core.k8s_info}
    k8s_log: {redirect: kubernetes.core.k8s_log}
    k8s_rollback: {redirect: kubernetes.core.k8s_rollback}
    k8s_scale: {redirect: kubernetes.core.k8s_scale}
    k8s_service: {redirect: kubernetes.core.k8s_service}
    k8s_facts: {redirect: kubernetes.core.k8s_info}
  modules:
    helm: {redirect: kubernetes.core.helm}
    helm_info: {redirect: kubernetes.core.helm_info}
    helm_plugin: {redirect: kubernetes.core.helm_plugin}
    helm_plugin_info: {redirect: kubernetes.core.helm_plugin_info}
    helm_repository: {redirect: kubernetes.core.helm_repository}
    k8s: {redirect: kubernetes.core.k8s}
    k8s_cluster_info: {redirect: kubernetes.core.k8s_cluster_info}
    k8s_exec: {redirect: kubernetes.core.k8s_exec}
    k8s_info: {redirect: kubernetes.core.k8s_info}
    k8s_log: {redirect: kubernetes.core.k8s_log}
    k8s_rollback: {redirect: kubernetes.core.k8s_rollback}
    k8s_scale: {redirect: kubernetes.core.k8s_scale}
    k8s_service: {redirect: kubernetes.core.k8s_service}
    k8s_facts: {redirect: kubernetes.core.k8s_info}
    helm_template: {redirect: kubernetes.core.helm_template}
    k8s_json_patch: {redirect: kubernetes.core.k8s_json_patch}
  lookup:
    k8s: {redirect: kubernetes.core.k8s}
  filter:
    k8s_config_resource_name: {redirect: kubernetes.core.k8s_config_resource_name}
  connection:
    kubectl: {redirect: kubernetes.core.kubectl}

action_groups:
  k8s:
    - metadata: {extend_group: [kubernetes.core.k8s]}
  helm:
    - metadata: {extend_group: [kubernetes.core.helm]}
