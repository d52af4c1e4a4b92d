"""Makes a Makefile call Watchkeeper where it called upstream's programs."""

import re

from watchkeeper.project.files import Files
from watchkeeper.tools.migrate.journal import Journal

MAKEFILE = "Makefile"
BUILDING = "Building"

_DEFINITION = re.compile(r"^(?:export +)?(\w+) *[?:]?= *([^\s#$]+) *(?:#.*)?$", re.M)
# As operator-sdk scaffolds it: a target that first downloads the program, and then runs it.
_RUN = re.compile(
    r"^(?P<target>[\w-]+:[^\n#=]*?) +(?P<program>[a-z]+-operator)(?P<rest>(?: .*)?\n(?:\t.*\n)*?\t.*?)"
    r"\$[({][A-Z]+_OPERATOR[)}] run\b",
    re.M,
)
_BUILD = re.compile(
    r"^(\t@?)(docker|podman|\$[({]CONTAINER_TOOL[)}]) build (?:-t (\S+) \.|\. -t (\S+)) *$", re.M
)
_OTHER_BUILD = re.compile(
    r"(docker|podman|buildah|CONTAINER_\w+[)}]) (buildx build|build|bud) (?!.*(bundle|catalog|index))", re.I
)
_OTHER_RUN = re.compile(
    r"\$[({][A-Z]+_OPERATOR[)}] run\b|operator-sdk (run --?local|run local|up local|build)\b"
)


def variables_of(files: Files) -> dict[str, str]:
    """Return those that have a plain value."""
    return dict(_DEFINITION.findall(files.read(MAKEFILE))) if files.exists(MAKEFILE) else {}


def update(journal: Journal, *, is_rebased: bool) -> None:
    files = journal.files
    if not files.exists(MAKEFILE):
        return
    text = _RUN.sub(r"\g<target>\g<rest>operator up local", files.read(MAKEFILE))
    journal.edit(MAKEFILE, text, "Run Watchkeeper, where upstream's program would be downloaded and run.")
    if is_rebased:
        reason = "The base image is published nowhere, and `operator build` builds it first."
        journal.edit(MAKEFILE, _BUILD.sub(_our_build, text), reason)
    for number, line in enumerate(files.read(MAKEFILE).split("\n"), 1):
        if not line.startswith("\t") or re.match(r"\s*@?(#|echo )", line):
            continue
        if found := _OTHER_RUN.search(line):
            advice = "This calls upstream's program. Call `operator up local` or `operator build`."
            journal.by_hand(MAKEFILE, number, advice, found[0])
        elif is_rebased and _OTHER_BUILD.search(line):
            advice = (
                "A build finds the base image only on a machine where `operator build` has made it, and not "
                "with --pull. Call `operator build`, or push the base to your registry and name that in FROM."
            )
            journal.note(BUILDING, MAKEFILE, number, advice)


def _our_build(found: re.Match[str]) -> str:
    return f"{found[1]}operator build --image-builder {found[2]} {found[3] or found[4]}"
