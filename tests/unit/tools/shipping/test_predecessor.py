import pytest

from watchkeeper.tools.shipping.service_version import predecessor


def csv(version, replaces=None):
    return {"spec": {"version": version, "replaces": replaces}} if version else {}


@pytest.mark.parametrize(
    ("version", "earlier", "base", "replaced"),
    [
        ("1.0.0", csv(None), None, None),
        ("0.10.0", csv("0.9.0"), None, "app.v0.9.0"),
        ("1.0.0", csv("1.0.0", "app.v0.9.0"), None, "app.v0.9.0"),
        ("0.9.0", csv("1.0.0", "app.v0.9.0"), None, None),
        ("1.0.0", csv("1.0.0-rc.1"), None, "app.v1.0.0-rc.1"),
        ("1.0.0-rc.10", csv("1.0.0-rc.9"), None, "app.v1.0.0-rc.9"),
        ("1.0.0-rc.1", csv("1.0.0"), None, None),
        ("1.1.0", csv("1.0.0"), csv("0.0.0"), "app.v1.0.0"),
        ("1.1.0", csv("1.1.0", "app.v1.0.0"), csv("0.0.0"), "app.v1.0.0"),
        ("1.1.0", csv("1.0.0"), csv("0.0.0", "app.v0.5.0"), "app.v0.5.0"),
        ("1.1.0", csv(None), csv("1.0.0", "app.v0.5.0"), "app.v1.0.0"),
    ],
)
def test_a_bundle_replaces_the_one_before_it_unless_its_base_names_another(version, earlier, base, replaced):
    assert predecessor("app", version, base or earlier, earlier) == replaced
