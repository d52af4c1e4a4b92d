"""The names in `watchkeeper` and `watchkeeper.testing`, and the pytest plugin.

Only the public names count, so the private modules behind them are free to move.
"""

import griffe
import pytest

from promises.versions import TODAY, broken

PUBLIC_MODULES = ("watchkeeper", "watchkeeper.testing")
# Handlers are given these. Their constructors take private types, so no user can call them.
NEVER_CONSTRUCTED = ("watchkeeper.Client", "watchkeeper.AsyncClient", "watchkeeper.reconciler()")


def public_api(version):
    """Return the definition behind each public name."""
    package = griffe.load("watchkeeper", search_paths=[version.source], allow_inspection=False)
    modules = [package.modules_collection[name] for name in PUBLIC_MODULES]
    api = {f"{module.path}.{name}": _target(module[name]) for module in modules for name in module.exports}
    # What the decorator returns has no public name, but users call its `finalizer` and `trigger`.
    returned = api["watchkeeper.reconciler"].returns.slice.elements[-1]
    api["watchkeeper.reconciler()"] = _target(package.modules_collection[returned.canonical_path])
    for name, definition in api.items():
        for member in (definition, *map(_target, definition.all_members.values())):
            for parameter in member.parameters if member.is_function else ():
                parameter.default = _value(parameter.default, package)
        if name in NEVER_CONSTRUCTED:
            definition.members.pop("__init__", None)
    return api


def _target(member):
    return member.final_target if member.is_alias else member


def _value(default, package):
    """Replace the name of one of our constants by its value, which is what callers depend on."""
    while isinstance(default, griffe.ExprName | griffe.ExprAttribute):
        if not default.canonical_path.startswith("watchkeeper."):
            break
        found = _target(package.modules_collection[default.canonical_path])
        if not found.is_attribute:
            break
        default = found.value
    return None if default is None else str(default)


def breaking_changes(old_version, new_version):
    old_api, new_api = public_api(old_version), public_api(new_version)
    changes = [f"{name}: it was removed" for name in old_api.keys() - new_api.keys()]
    for name in old_api.keys() & new_api.keys():
        for breakage in griffe.find_breaking_changes(_alone(old_api[name]), _alone(new_api[name])):
            # Inherited members are compared anyway, and probes/names.py reports the public base classes.
            if breakage.kind is not griffe.BreakageKind.CLASS_REMOVED_BASE:
                parameter = getattr(breakage.old_value or breakage.new_value, "name", "")
                about = ", ".join(dict.fromkeys(filter(None, (breakage.obj.name, parameter))))
                changes.append(f"{name} ({about}): {breakage.kind.value}")
    return sorted(changes)


def _alone(definition):
    """Return a module that holds only this, since griffe compares the members of what it is given."""
    module = griffe.Module("public")
    module.members["name"] = griffe.Alias("name", definition, parent=module)
    module.members["name"].public = True
    return module


def loaded_names(version, empty_folder):
    plugin = version.metadata["entry-points"]["pytest11"]["watchkeeper"]
    return version.probe("names.py", plugin, cwd=empty_folder, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


def test_the_public_names_keep_their_members_and_signatures(release):
    assert breaking_changes(release, TODAY) == []


def test_the_public_names_and_the_fixtures_load(release, tmp_path):
    assert broken(loaded_names(release, tmp_path), loaded_names(TODAY, tmp_path)) == []


def test_a_changed_signature_or_a_lost_member_is_noticed(first_release, tmp_path):
    altered = first_release.altered(
        tmp_path,
        ("__init__.py", '    "Scale",\n', ""),
        ("api/reconciler.py", "def trigger(", "def on_change("),
        ("api/resource.py", "warning: bool", "is_warning: bool"),
        ("testing/running.py", "_STOP_SECONDS = 45", "_STOP_SECONDS = 5"),
        ("testing/running.py", "def restart(self)", "def restart(self, why)"),
    )

    assert breaking_changes(first_release, altered) == [
        "watchkeeper.Resource (record_event, warning): Parameter was removed",
        "watchkeeper.Scale: it was removed",
        "watchkeeper.reconciler() (trigger): Public object was removed",
        "watchkeeper.testing.Operator (restart, why): Parameter was added as required",
        "watchkeeper.testing.Operator (stop, timeout): Parameter default was changed",
    ]


def test_additions_and_private_moves_are_allowed(first_release, tmp_path):
    altered = first_release.altered(
        tmp_path,
        ("__init__.py", "api.definition", "api.columns"),
        ("api/reconciler.py", "Reconciler", "Declared"),
        ("testing/running.py", "_STOP_SECONDS", "_GRACE"),
        ("testing/running.py", "def restart(self)", "def restart(self, why=None)"),
    )
    api = altered.source / "watchkeeper/api"
    (api / "definition.py").rename(api / "columns.py")

    assert breaking_changes(first_release, altered) == []


def test_a_changed_fixture_or_base_class_is_noticed(first_release, tmp_path_factory, tmp_path):
    altered = first_release.altered(
        tmp_path_factory.mktemp("altered"),
        ("api/admission.py", "Denied(Exception)", "Denied(BaseException)"),
        ("testing/plugin.py", '"module")\ndef module_cluster', '"class")\ndef module_cluster'),
    )

    assert broken(loaded_names(first_release, tmp_path), loaded_names(altered, tmp_path)) == [
        "pytest has the fixture module_cluster, of scope module",
        "watchkeeper.Denied is a subclass of Exception",
    ]


def test_a_name_that_no_longer_loads_is_noticed(first_release, tmp_path):
    altered = first_release.altered(tmp_path, ("__init__.py", '"Rule": "api.model"', '"Rule": "api.gone"'))

    with pytest.raises(AssertionError, match=r"No module named 'watchkeeper\.api\.gone'"):
        loaded_names(altered, tmp_path)
