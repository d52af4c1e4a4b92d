"""Gets a chart, with its dependencies, from a folder, an archive, a repository or an OCI registry."""

import contextlib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from watchkeeper.kube.objects import Obj
from watchkeeper.kube.yaml.documents import load_documents
from watchkeeper.kube.yaml.writing import dump
from watchkeeper.support import programs
from watchkeeper.support.errors import UserError

# With no cluster, some builds of Helm assume one too old for today's charts.
KUBE_VERSION = "--kube-version=1.34.0"
FOLDER_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_HELM_SECONDS = 300
_IN_NAMED_REPOSITORY = re.compile(r"(\w[\w.-]*)/\w[\w.-]*(?<!\.tgz)")
_URL = re.compile(r"""(\w+://)(?:[^/\s]*@)?([^?#\s"]*)[^\s"]*""")
_REFUSED = re.compile(r"401 Unauthorized|403 Forbidden|status code 40[13]|credential not found")
_NO_TLS = re.compile("HTTP response to HTTPS client|does not look like a TLS handshake")
_DEEPEST_DEPENDENCY = 10
_LARGEST_CHART = 100 * 1024 * 1024  # Helm's own limit, unpacked.


@dataclass(frozen=True)
class SourceChart:
    """An unpacked chart, which is only read."""

    folder: Path

    @property
    def name(self) -> str:
        name = str(self.metadata.get("name") or "")
        if not FOLDER_NAME.fullmatch(name):
            raise UserError(f"the chart's name {name!r} can't name a folder; correct it in Chart.yaml")
        return name

    @property
    def version(self) -> str:
        return str(self.metadata.get("version") or "0.0.0")

    @property
    def metadata(self) -> Obj:
        return self.mapping("Chart.yaml")

    def contents(self) -> Iterator[tuple[str, bytes]]:
        for path in sorted(self.folder.rglob("*")):
            if path.is_file():
                yield path.relative_to(self.folder).as_posix(), path.read_bytes()

    def values_text(self) -> str:
        """Return the default values, with their comments if those can stand under `spec:`."""
        values = self.mapping("values.yaml")
        text = re.sub(r"(?m)^(---|\.\.\.) *\n", "", self.text("values.yaml").rstrip() + "\n")
        with contextlib.suppress(UserError):
            if load_documents("spec:\n" + textwrap.indent(text, "  "), "") == [{"spec": values}]:
                return text
        return dump(values)

    def text(self, name: str) -> str:
        path = self.folder / name
        return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""

    def mapping(self, name: str) -> Obj:
        found: object = next(filter(None, load_documents(self.text(name), f"the chart's {name}")), {})
        if not isinstance(found, dict):
            raise UserError(f"the chart's {name} must be a mapping of `key: value` lines")
        return found


@contextlib.contextmanager
def fetch_chart(
    reference: str, repository: str | None = None, version: str | None = None, *, depth: int = 0
) -> Iterator[SourceChart]:
    if depth > _DEEPEST_DEPENDENCY:
        raise UserError(f"the dependencies of {reference} go round in a circle; correct its Chart.yaml")
    with tempfile.TemporaryDirectory(prefix="watchkeeper-chart-") as temporary:
        work, source = Path(temporary), Path(reference)
        chart = SourceChart(work / "chart")
        if not is_on_disk(reference, repository):
            _unpack(_pull(reference, repository, version, work, is_dependency=depth > 0), chart.folder)
        elif version:
            raise UserError(f"{reference} is on disk, so it has one version; leave out --helm-chart-version")
        elif source.is_dir():
            _copy(source, chart)
        else:
            _unpack(source, chart.folder)
        if not chart.metadata:
            raise UserError(f"{reference} is not a chart: it has no Chart.yaml")
        if chart.metadata.get("type") == "library" and not depth:
            raise UserError(f"{reference} is a library chart, which can't be installed; give an application")
        _fetch_dependencies(chart, source, depth + 1)
        yield chart


def is_on_disk(reference: str, repository: str | None) -> bool:
    # Unlike Path's method, this answers False for a name that is too long, as a signed URL may be.
    return not repository and os.path.exists(reference)  # noqa: PTH110


def has_one_version(reference: str, repository: str | None) -> bool:
    """Tell whether it is a path, the URL of an archive, or an OCI reference with a tag or a digest."""
    return is_on_disk(reference, repository) or bool(re.match(r"https?://|oci://[^/]+/.*[:@]", reference))


def without_credentials(text: str) -> str:
    """Take the user, the password and the query, which may hold a token, out of each URL."""
    return _URL.sub(r"\1\2", text)


def refresh_index(reference: str, repository: str | None) -> None:
    """For REPO/NAME, Helm knows only the versions that it saw when it last read the repository."""
    named = _IN_NAMED_REPOSITORY.fullmatch(reference)
    if named and not repository and not is_on_disk(reference, repository):
        try:
            helm("repo", "update", named[1])
        except UserError as error:
            fix = f"check `helm repo list` for {named[1]}, or give its URL with --helm-chart-repo"
            raise UserError(
                without_credentials(f"cannot get the chart {reference}: {error}; {fix}")
            ) from None


def helm(*arguments: str | Path) -> str:
    try:
        result = programs.run(programs.find("helm"), *arguments, timeout=_HELM_SECONDS)
    except subprocess.TimeoutExpired:
        raise UserError(f"`helm {arguments[0]}` took over {_HELM_SECONDS} s; check your network") from None
    if result.returncode:
        raise UserError(f"`helm {arguments[0]}` failed: {result.stderr.strip().removeprefix('Error: ')}")
    return result.stdout


def _pull(
    reference: str, repository: str | None, version: str | None, work: Path, *, is_dependency: bool
) -> Path:
    forms = "a folder, an archive, REPO/NAME, a URL, oci://..., or a name with --helm-chart-repo"
    if not repository and not _URL.match(reference) and not _IN_NAMED_REPOSITORY.fullmatch(reference):
        raise UserError(f"the chart {reference} does not exist; give {forms}")
    if repository and repository.startswith("oci://"):
        reference, repository = f"{repository.rstrip('/')}/{reference}", None
    options = [f"--{name}={value}" for name, value in (("repo", repository), ("version", version)) if value]
    try:
        _download(reference, [f"--destination={work}", *options])
    except UserError as error:
        what, fix = "chart", f"Check the address and the version. --helm-chart takes {forms}"
        if is_dependency:
            what = "dependency"
            fix = (
                "Check its entry in Chart.yaml, and that Helm may read its repository. Or unpack the chart "
                "that needs it, and put it into that chart's charts/, as `helm dependency build` does"
            )
        elif _REFUSED.search(str(error)):
            fix = (
                "The project stores no credentials. Use `helm registry login`, or `helm repo add` and "
                "--helm-chart REPO/NAME, or give the URL with its credentials"
            )
        shown, cause = without_credentials(reference), without_credentials(str(error))
        raise UserError(f"cannot get the {what} {shown}: {cause}\n{fix}") from None
    return next(work.iterdir())


def _download(reference: str, options: list[str]) -> None:
    """A registry on loopback may do without TLS, as Docker allows."""
    try:
        helm("pull", *options, "--", reference)
    except UserError as error:
        is_on_loopback = re.match(r"oci://(localhost|127\.0\.0\.1)[:/]", reference)
        if not is_on_loopback or not _NO_TLS.search(str(error)):
            raise
        helm("pull", "--plain-http", *options, "--", reference)


def _copy(source: Path, chart: SourceChart) -> None:
    if not (source / "Chart.yaml").is_file():
        raise UserError(f"{source} is not a chart: it has no Chart.yaml")
    try:
        shutil.copytree(source, chart.folder, ignore=shutil.ignore_patterns(".git"))
    except OSError as error:
        raise UserError(f"cannot copy the chart {source}: {error}") from error


def _unpack(archive: Path, target: Path) -> None:
    """Take only plain files, without the archive's top folder."""
    size = 0
    try:
        with tarfile.open(archive) as members:
            for member in members:
                parts = PurePosixPath(member.name).parts[1:]
                size += member.size
                if ".." in parts or size > _LARGEST_CHART:
                    raise UserError(f"{archive.name} has a path outside the chart, or over 100 MiB of files")
                if parts and member.isfile() and (content := members.extractfile(member)):
                    target.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
                    target.joinpath(*parts).write_bytes(content.read())
    except (tarfile.TarError, OSError, EOFError) as error:
        raise UserError(f"{archive.name} is not a chart's archive; make one with `helm package`") from error


def _fetch_dependencies(chart: SourceChart, source: Path, depth: int) -> None:
    """Unlike `helm dependency build`, this needs no `helm repo add` and leaves the source untouched."""
    listed = chart.metadata.get("dependencies") or chart.mapping("requirements.yaml").get("dependencies")
    inside = chart.folder / "charts"
    for dependency in listed or ():
        if not isinstance(dependency, dict) or not dependency.get("name"):
            raise UserError("each dependency in the chart's Chart.yaml needs a name")
        name, repository = str(dependency["name"]), str(dependency.get("repository") or "")
        if not repository or (inside / name).exists() or any(inside.glob(f"{name}-[v0-9]*.tgz")):
            continue
        version = _locked_version(chart, name) or dependency.get("version")
        if repository.startswith("file://"):
            fetching = fetch_chart(str(source / repository.removeprefix("file://")), depth=depth)
        elif alias := re.fullmatch(r"(?:@|alias:)(.+)", repository):
            fetching = fetch_chart(f"{alias[1]}/{name}", None, version, depth=depth)
        else:
            fetching = fetch_chart(name, repository, version, depth=depth)
        with fetching as fetched:
            shutil.copytree(fetched.folder, inside / fetched.name, dirs_exist_ok=True)


def _locked_version(chart: SourceChart, name: str) -> str | None:
    locked = chart.mapping("Chart.lock").get("dependencies") or ()
    return next((str(each["version"]) for each in locked if each.get("name") == name), None)
