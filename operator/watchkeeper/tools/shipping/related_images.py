"""The images that a cluster with no way out must mirror before it can install a bundle."""

import itertools
from collections.abc import Iterator

from watchkeeper.kube.objects import Obj
from watchkeeper.tools.shipping.release import all_containers

_PREFIX = "RELATED_IMAGE_"


def related_images(strategy: Obj, written: Obj, notes: list[str]) -> list[Obj]:
    """Return the images that a person listed in the spec `written`, and those of the pods, each once."""
    # In an earlier bundle, those that came from its own pods are not a person's.
    outdated = {image for _, image in _in_pods(written.get("install") or {})}
    listed = [(each.get("name") or "", each.get("image")) for each in written.get("relatedImages") or ()]
    names: dict[str, str] = {}
    for name, image in [*_in_pods(strategy), *(each for each in listed if each[1] not in outdated)]:
        if not image:
            notes.append(f"The related image {name} is left out of relatedImages; give it a plain value.")
        elif image not in names:
            candidates = (f"{name}-{count}" if count > 1 else name for count in itertools.count(1))
            names[image] = next(each for each in candidates if not each or each not in names.values())
    return [{"name": name, "image": image} for image, name in names.items()]


def _in_pods(strategy: Obj) -> Iterator[tuple[str, str | None]]:
    for deployment in (strategy.get("spec") or {}).get("deployments") or ():
        containers = all_containers({"metadata": deployment} | deployment)
        yield from ((each["name"], each.get("image")) for each in containers)
        for variable in (variable for each in containers for variable in each.get("env") or ()):
            if variable["name"].startswith(_PREFIX):
                yield variable["name"].removeprefix(_PREFIX).lower().replace("_", "-"), variable.get("value")
