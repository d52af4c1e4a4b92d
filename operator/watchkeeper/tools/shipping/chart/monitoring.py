"""What has the Prometheus operator scrape the operator and raise its alerts."""

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import checked_objects, load_documents
from watchkeeper.project.manifests import resource
from watchkeeper.project.pod import Pod
from watchkeeper.project.project import Project
from watchkeeper.tools.shipping.chart.deployment import is_on
from watchkeeper.tools.shipping.release import Release, kustomized

API_VERSION = "monitoring.coreos.com/v1"
_MONITORS = ("ServiceMonitor", "PodMonitor")
_KUSTOMIZE_FOLDER, _PLAIN_FOLDER = "config/prometheus", "deploy/monitoring"
_TOKEN = "/var/run/secrets/kubernetes.io/serviceaccount/token"


def is_monitoring(obj: Obj) -> bool:
    return str(obj["apiVersion"]).startswith("monitoring.coreos.com/")


def optional_monitoring(project: Project, release: Release, pod: Pod, name: str) -> list[Obj]:
    """Return what the project keeps out of its manifests, since not every cluster could take it."""
    found = _plain(project, name)
    if not any(map(is_monitoring, release.objects)):
        for obj in kustomized(project, _KUSTOMIZE_FOLDER):
            obj["metadata"]["name"] = f"{name}-{obj['metadata']['name'].removeprefix(f'{name}-')}"
            found.append(obj)
    if not any(obj["kind"] in _MONITORS for obj in (*release.objects, *found)):
        found += _monitor(project, release, pod, name)
    for obj in found:
        release.move_in(obj)
    return found


def _plain(project: Project, name: str) -> list[Obj]:
    """A file may hold objects, or rules as Prometheus itself reads them."""
    objects, groups = [], []
    for path in project.files.listing(_PLAIN_FOLDER):
        for document in filter(None, load_documents(project.files.read(path), path)):
            if isinstance(document, dict) and isinstance(document.get("groups"), list):
                groups += document["groups"]
            elif not path.rpartition("/")[2].startswith("kustomization."):
                objects += checked_objects([document], path)
    if groups:
        objects.append(resource(API_VERSION, "PrometheusRule", name, name, spec={"groups": groups}))
    return objects


def _monitor(project: Project, release: Release, pod: Pod, name: str) -> list[Obj]:
    address = pod.flag("--metrics-bind-address") or pod.flag("--metrics-addr") or ""
    host, colon, port = address.rpartition(":")
    selector = (release.deployment["spec"].get("selector") or {}).get("matchLabels")
    if not (colon and port.isdecimal() and int(port) and host in ("", "0.0.0.0", "[::]") and selector):
        project.files.notes.append(
            "The chart has no ServiceMonitor, since the Deployment does not say where other pods can reach "
            "the metrics; add --metrics-bind-address=:8443 to its arguments."
        )
        return []
    endpoint: Obj = {"port": "metrics"}
    if is_on(pod, "--metrics-secure"):  # The operator signs this certificate itself.
        endpoint |= {"scheme": "https", "tlsConfig": {"insecureSkipVerify": True}}
    if is_on(pod, "--metrics-require-rbac"):
        endpoint["bearerTokenFile"] = _TOKEN
    ports = [{"name": "metrics", "port": int(port)}]
    service = resource(
        "v1", "Service", f"{name}-monitoring", name, spec={"selector": selector, "ports": ports}
    )
    service["metadata"]["labels"]["app.kubernetes.io/component"] = "monitoring"
    spec = {"selector": {"matchLabels": dict(service["metadata"]["labels"])}, "endpoints": [endpoint]}
    return [service, resource(API_VERSION, "ServiceMonitor", name, name, spec=spec)]
