"""The pytest plugin. It is loaded in every project, so it imports nothing heavy until a fixture is used."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pytest

from watchkeeper import testing
from watchkeeper.support.errors import UserError

if TYPE_CHECKING:
    from watchkeeper.sandbox.node.node import SimulatedNode

T = TypeVar("T")

# The operators whose logs bear on the current test, each with the length of its log before the test.
_OPERATORS = pytest.StashKey["dict[testing.Operator, int]"]()
_RUNNING = pytest.StashKey["testing.Operator"]()  # A module's `running_operator`.
_HAS_FAILED = pytest.StashKey[bool]()  # Whether a test has failed since that was last seen to run.
_LOG_TAIL = 30_000


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_OPERATORS] = {}
    config.addinivalue_line(
        "markers", "running_operator(**options): in `pytestmark`, the options of the fixture of that name"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    operators = item.config.stash[_OPERATORS]
    for operator in operators:
        operators[operator] = len(operator.logs)
    module = item.getparent(pytest.Module)
    if module and "running_operator" in getattr(item, "fixturenames", ()):
        if any(node is not module for node, _ in item.iter_markers_with_node("running_operator")):
            pytest.fail(
                "a module's tests share one running_operator, so its mark belongs in the module's "
                "`pytestmark`; for one test, use start_operator(project, **options)",
                pytrace=False,
            )
        # A test that fails between `kill` and `start` must not take the later ones with it.
        if module.stash.get(_HAS_FAILED, False) and (running := module.stash.get(_RUNNING, None)):
            module.stash[_HAS_FAILED] = False
            running.start()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    """This comes before the fixtures are torn down, so that `cluster` can delete what it made."""
    for operator in item.config.stash[_OPERATORS]:
        operator._withdraw_if_down()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        if module := item.getparent(pytest.Module):
            module.stash[_HAS_FAILED] = True
        for operator, start in item.config.stash[_OPERATORS].items():
            from watchkeeper.sandbox.missing_kinds import advice_for

            log = operator.logs[start:][-_LOG_TAIL:]
            advice = advice_for(log.replace('\\"', '"'))  # The log is JSON.
            report.sections.append((f"Log of the operator {operator.project.name}", log + (advice or "")))
    return report


@pytest.fixture(scope="session")
def sandbox() -> Iterator[testing.Sandbox]:
    """A real control plane, shared by the session's tests."""
    with _failing_plainly(testing.Sandbox()) as started:
        yield started


@pytest.fixture(scope="session")
def session_cluster(sandbox: testing.Sandbox) -> Iterator[testing.Cluster]:
    """A client in the namespace `default`, which cleans nothing up."""
    with testing.Cluster(sandbox.kubeconfig) as connected:
        yield connected


@pytest.fixture
def cluster(session_cluster: testing.Cluster, request: pytest.FixtureRequest) -> Iterator[testing.Cluster]:
    """A client in a new namespace. What it creates is deleted after the test."""
    with session_cluster.isolated(request.node.name.removeprefix("test_")) as view:
        yield view


@pytest.fixture(scope="module")
def module_cluster(session_cluster: testing.Cluster) -> Iterator[testing.Cluster]:
    """The same as `cluster`, for a whole module."""
    with session_cluster.isolated("module") as view:
        yield view


@pytest.fixture
def pods(sandbox: testing.Sandbox, request: pytest.FixtureRequest) -> Iterator[SimulatedNode]:
    """A simulated node for this test, with the rules of the nearest project above the test file."""
    from watchkeeper.project.project import Project

    project = Project.above(request.path)
    with _failing_plainly(sandbox.simulated_node(project.root if project else None)) as node:
        yield node


@pytest.fixture
def start_operator(
    sandbox: testing.Sandbox, cluster: testing.Cluster, pytestconfig: pytest.Config
) -> Iterator[Callable[..., testing.Operator]]:
    """`start_operator(project, **options)` runs an operator for this test, in the test's namespace."""
    with _starter(sandbox, cluster.namespace, pytestconfig) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_operator(
    sandbox: testing.Sandbox, pytestconfig: pytest.Config
) -> Iterator[Callable[..., testing.Operator]]:
    """The same as `start_operator`, for a whole module and in all namespaces."""
    with _starter(sandbox, "", pytestconfig) as start:
        yield start


@pytest.fixture(scope="module")
def running_operator(
    start_module_operator: Callable[..., testing.Operator], request: pytest.FixtureRequest
) -> Iterator[testing.Operator]:
    """The operator of the nearest watches.yaml above the test file, in all namespaces."""
    from watchkeeper.project.project import Project

    if not (project := Project.above(request.path)):
        pytest.fail(f"no watches.yaml above {request.path}; use start_operator(project)", pytrace=False)
    mark = request.node.get_closest_marker("running_operator")
    if mark and mark.args:
        pytest.fail("the mark running_operator takes only keywords, such as webhooks=False", pytrace=False)
    operator = start_module_operator(project.root, **(mark.kwargs if mark else {}))
    request.node.stash[_RUNNING] = operator
    yield operator
    del request.node.stash[_RUNNING]


@pytest.fixture(scope="session")
def eventually() -> Callable[..., Any]:
    """`watchkeeper.testing.eventually`, for those who would rather not import it."""
    return testing.eventually


@contextmanager
def _failing_plainly(starting: AbstractContextManager[T]) -> Iterator[T]:
    with ExitStack() as stack:
        try:
            started = stack.enter_context(starting)
        except UserError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield started


@contextmanager
def _starter(
    sandbox: testing.Sandbox, namespace: str, config: pytest.Config
) -> Iterator[Callable[..., testing.Operator]]:
    def start(project: Path, **options: Any) -> testing.Operator:
        options.setdefault("namespace", namespace)
        operator = stack.enter_context(testing.Operator(project, sandbox, **options))
        config.stash[_OPERATORS][operator] = 0
        stack.callback(config.stash[_OPERATORS].pop, operator)
        return operator

    with ExitStack() as stack:
        yield start
