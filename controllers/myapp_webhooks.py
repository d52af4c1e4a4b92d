"""Defaulting, validation and conversion for Myapp."""

from controllers import myapp_v1alpha1 as old
from controllers.myapp import Myapp, Spec
from watchkeeper import Admission, Conversion, Denied


def default(admission: Admission[Myapp]) -> None:
    app, stored = admission.object, admission.old_object
    by_namespace = "production" if app.namespace.startswith("prod") else "development"
    app.spec.environment = app.spec.environment or (stored and stored.spec.environment) or by_namespace


def validate(admission: Admission[Myapp]) -> None:
    spec, stored = admission.object.spec, admission.old_object
    if stored and stored.spec.environment not in (None, spec.environment):
        raise Denied(f"spec.environment is immutable; keep it {stored.spec.environment}, or make a new Myapp")
    if spec.environment == "production":
        if spec.replicas == 1:
            admission.warnings.append("with one replica, every update or eviction is an outage")
        if spec.image.endswith(":latest") or ":" not in spec.image.rpartition("/")[2]:
            raise Denied("in production, spec.image needs a digest or a tag other than `latest`")


def convert(conversion: Conversion[Myapp | old.Myapp]) -> Myapp | old.Myapp:
    app = conversion.object
    if isinstance(app, old.Myapp):
        spec = Spec(image=app.spec.container.image, replicas=app.spec.size, environment=app.spec.environment)
        return Myapp(app.raw, spec=spec)
    container = old.Container(image=app.spec.image)
    return old.Myapp(
        app.raw, spec=old.Spec(container=container, size=app.spec.replicas, environment=app.spec.environment)
    )
