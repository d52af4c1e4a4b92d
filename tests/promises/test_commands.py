"""The package's scripts and extras, and the commands and flags of each script."""

from packaging.requirements import Requirement

from promises.versions import TODAY, broken

# What these install is for work on Watchkeeper itself, so only their names are promised.
OWN_EXTRAS = ("dev", "bench")


def commands(version, empty_folder):
    scripts = [f"{name}={target}" for name, target in version.metadata["scripts"].items()]
    return version.probe("commands.py", *scripts, cwd=empty_folder)


def packaging_facts(version):
    metadata = version.metadata
    plain = {Requirement(line).name for line in metadata["dependencies"]}
    facts = {f"the package is {metadata['name']}", f"it runs on Python {metadata['requires-python']}"}
    facts |= {f"it has the script {name}" for name in metadata["scripts"]}
    facts |= {f"it has the pytest plugin {name}" for name in metadata["entry-points"]["pytest11"]}
    facts |= {f"a plain install gives {name}" for name in plain}
    for extra, lines in metadata["optional-dependencies"].items():
        facts.add(f"it has the extra {extra}")
        if extra not in OWN_EXTRAS:
            facts |= {f"[{extra}] gives {name}" for name in plain | {Requirement(x).name for x in lines}}
    return facts


def test_every_command_and_flag_is_kept(release, tmp_path):
    assert broken(commands(release, tmp_path), commands(TODAY, tmp_path)) == []


def test_every_script_extra_and_dependency_is_kept(release):
    assert broken(packaging_facts(release), packaging_facts(TODAY)) == []


def test_a_changed_command_or_flag_is_noticed(first_release, tmp_path_factory, tmp_path):
    altered = first_release.altered(
        tmp_path_factory.mktemp("altered"),
        ("cli/main.py", '{"main"}', '{"main", "push"}'),
        ("cli/explain.py", '"--namespace", "-n"', '"--namespace"'),
        ("cli/plan.py", 'default="5m"', 'default="1m"'),
        ("cli/validate.py", '"--strict", is_flag=True', '"--strict", required=True'),
        ("cli/_runtime_flags.py", 'envvar="OPERATOR_NAME", ', ""),
        ("cli/_runtime_flags.py", '"millis", ', ""),
        ("cli/_runtime_flags.py", "IntRange(0, 20)", "IntRange(0, 10)"),
        ("cli/_runtime_flags.py", "is_flag=False, flag_value=True, ", ""),
    )

    assert set(broken(commands(first_release, tmp_path), commands(altered, tmp_path))) >= {
        "operator push argument 1 exists",
        "operator explain -n exists",
        "operator plan --timeout defaults to 5m",
        "operator validate requires nothing",
        "helm-operator run --leader-election-id is read from OPERATOR_NAME",
        "ansible-operator run --zap-time-encoding accepts 'millis'",
        "operator up local --run-history accepts '20'",
        "operator run --leader-elect needs no value, and then means True",
    }


def test_a_lost_script_or_extra_is_noticed(first_release, tmp_path):
    altered = first_release.altered(
        tmp_path,
        ("pyproject.toml", "\nhelm-operator =", "\nchart-operator ="),
        ("pyproject.toml", "\nbench =", "\nspeed ="),
        ("pyproject.toml", '"py-rattler>=0.20"', ""),
    )

    assert broken(packaging_facts(first_release), packaging_facts(altered)) == [
        "[sandbox] gives py-rattler",
        "it has the extra bench",
        "it has the script helm-operator",
    ]


def test_the_json_of_every_command_that_has_it_is_checked(release, tmp_path):
    """test_outputs.py checks `explain`, `plan` and the logs of `run`; test_scaffolds.py checks the rest."""
    with_json = {fact.split()[1] for fact in commands(release, tmp_path) if fact.endswith("accepts 'json'")}

    assert with_json == {"explain", "plan", "run", "up", "test", "rbac"}
