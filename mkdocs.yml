site_name: Watchkeeper
site_description: Turn Ansible roles, Helm charts and Python functions into Kubernetes operators.
use_directory_urls: false  # So that the built site can be read from disk.

theme:
  name: material
  font: false  # Readers' browsers fetch nothing from other hosts.
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}

# `make docs` builds with --strict, which fails on any warning.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/ansible.md
      - tutorials/helm.md
      - tutorials/python.md
  - How-to guides:
      - how-to/scaffolding.md
      - how-to/migrating.md
      - how-to/switching.md
      - how-to/running.md
      - how-to/python.md
      - how-to/python-services.md
      - how-to/python-cache.md
      - how-to/python-pods.md
      - how-to/webhooks.md
      - how-to/database.md
      - how-to/own-api.md
      - how-to/testing.md
      - how-to/molecule.md
      - how-to/permissions.md
      - how-to/plan.md
      - how-to/deploying.md
      - how-to/chart.md
      - how-to/olm.md
      - how-to/openshift.md
      - how-to/gitops.md
      - how-to/operations.md
      - how-to/fleet.md
      - how-to/not-ready.md
      - how-to/keep-objects.md
  - Reference:
      - reference/watches.md
      - reference/resources.md
      - reference/outcomes.md
      - reference/fleets.md
      - reference/ansible.md
      - reference/ansible-modules.md
      - reference/helm.md
      - reference/expressions.md
      - reference/patches.md
      - reference/steps.md
      - reference/python.md
      - reference/webhooks.md
      - reference/run.md
      - reference/local-runs.md
      - reference/scaffolding.md
      - reference/migrate.md
      - reference/validate.md
      - reference/testing.md
      - reference/plan.md
      - reference/deploying.md
      - reference/pytest.md
      - reference/sandbox.md
      - reference/pods.md
      - reference/connecting.md
      - reference/monitoring.md
      - reference/limits.md
      - reference/operator-sdk.md
      - reference/flux.md
      - reference/kopf.md
      - reference/controller-runtime.md
  - Explanation:
      - explanation/resources.md
      - explanation/deletion.md
      - explanation/helm.md
      - explanation/engine.md
      - explanation/replicas.md
      - Security: explanation/security.md
      - explanation/capability-levels.md
      - explanation/compatibility.md
      - explanation/performance.md
      - explanation/architecture.md
      - explanation/testing.md
