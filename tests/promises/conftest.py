"""The releases that the checks compare this checkout with."""

import functools

import pytest

from promises.versions import RELEASES, MissingRelease, export


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    @functools.cache
    def exported(name):
        try:
            version = export(name, tmp_path_factory.mktemp("release"))
        except MissingRelease as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        imported = version.python("-c", "import watchkeeper; print(watchkeeper.__file__)").stdout
        assert imported.startswith(str(version.source)), "the installed package hides the release"
        return version

    return exported


@pytest.fixture(scope="session", params=RELEASES)
def release(request, exported):
    return exported(request.param)


@pytest.fixture(scope="session")
def first_release(exported):
    """The source that tests alter to show that a check can fail. Its text never changes."""
    return exported(next(iter(RELEASES)))
