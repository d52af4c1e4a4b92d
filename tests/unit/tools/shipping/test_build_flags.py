import shlex

import pytest

from watchkeeper.tools.shipping import build_flags


@pytest.mark.parametrize(
    "flags",
    [
        *("--push", "--push=true", "--manifest list", "--manifest=list", "--iidfile id", "--target last"),
        *("--output out", "--output=type=registry", "-o out", "-o=out", "-otype=registry", "-o -"),
        *("--tag a", "-t a", "-t=a", "-ta", "-f Other", "--metadata-file m.json", "--cache-to type=inline"),
        *("--sbom=true", "--provenance false", "--sign-by KEY", "--from other", "--output=", "--tag"),
    ],
)
def test_the_base_is_built_without_what_is_meant_for_one_image(flags):
    kept = ["--platform", "linux/arm64", "--load", "-v", "/a:/b"]
    assert build_flags.for_any_image([*kept, *shlex.split(flags)]) == kept
    if flags != "--tag":  # It would take the next word.
        assert build_flags.for_any_image([*shlex.split(flags), *kept]) == kept


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        ("-qt a --pull", "-q --pull"),
        ("-Dqta", "-Dq"),
        ("--label --push", "--label --push"),
        ("--os x", "--os x"),
    ],
)
def test_only_the_flag_itself_goes(flags, kept):
    assert build_flags.for_any_image(shlex.split(flags)) == shlex.split(kept)


@pytest.mark.parametrize(
    ("flags", "is_on"), [("--push", True), ("--push=True", True), ("--push --push=false", False), ("", False)]
)
def test_the_last_word_on_a_switch_counts(flags, is_on):
    assert build_flags.is_on(shlex.split(flags), "--push") == is_on


def test_a_build_argument_may_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("SET", "1")
    monkeypatch.delenv("UNSET", raising=False)
    flags = shlex.split("--build-arg A=0 --build-arg=A=b=c --build-arg SET --build-arg UNSET")
    assert build_flags.build_arguments(flags) == {"A": "b=c", "SET": "1"}
