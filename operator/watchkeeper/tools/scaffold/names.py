"""Checks the names that a person gives, before anything is written."""

import re

from watchkeeper.kube.kinds import DNS_1035_LABEL, DNS_1123_LABEL, Kind, plural_of
from watchkeeper.kube.objects import GVK
from watchkeeper.support.errors import UserError

# PROJECT-webhook-service must fit the 63 characters of a Service, and example-KIND the 53 of a release.
_LONGEST_PROJECT = 47
_LONGEST_KIND = 45

_DOMAIN = re.compile(rf"{DNS_1123_LABEL.pattern}(\.{DNS_1123_LABEL.pattern})*")
_VERSION = re.compile(r"v[0-9]{1,9}((alpha|beta)[0-9]{1,9})?")
_KIND = re.compile(r"[A-Z][A-Za-z0-9]*")


def check_project_name(name: str, *, how: str = "") -> str:
    if not DNS_1035_LABEL.fullmatch(name) or len(name) > _LONGEST_PROJECT:
        raise UserError(
            f"{name!r} can't name a project; use up to {_LONGEST_PROJECT} lower-case letters, digits and "
            f"`-`, starting with a letter, such as memcached-operator{how}"
        )
    return name


def check_domain(domain: str) -> str:
    if not _DOMAIN.fullmatch(domain):
        raise UserError(
            f"{domain!r} is not a domain; use lower-case names joined by dots, such as example.com"
        )
    return domain


def split_api_version(api_version: str) -> tuple[str, str]:
    if api_version == "v1":  # The core group has no name.
        return "", api_version
    group, _, version = api_version.partition("/")
    if not group or not version or "/" in version:
        raise UserError(
            f"--api-version {api_version!r} is not GROUP/VERSION, such as cache.example.com/v1alpha1"
        )
    return group, version


def custom_kind(gvk: GVK, plural: str | None, *, namespaced: bool) -> Kind:
    """Return the kind if the API server would accept a CRD for it."""
    group, version, kind = gvk
    plural = plural or plural_of(kind)
    if not _DOMAIN.fullmatch(group) or "." not in group or len(group) > 180:
        raise UserError(
            f"{group!r} is not an API group; use lower-case names joined by dots, such as cache.example.com"
        )
    if f".{group}".endswith((".k8s.io", ".kubernetes.io")):
        raise UserError(f"the group {group} is reserved for Kubernetes; use a domain of your own")
    if not _VERSION.fullmatch(version):
        raise UserError(f"{version!r} is not an API version; use one such as v1, v1beta1 or v2alpha3")
    if not _KIND.fullmatch(kind) or len(kind) > _LONGEST_KIND:
        raise UserError(
            f"{kind!r} is not a kind; use up to {_LONGEST_KIND} letters and digits, starting with a capital, "
            f"such as {camel_case(kind)[:_LONGEST_KIND] or 'Memcached'}"
        )
    if not DNS_1035_LABEL.fullmatch(plural):
        raise UserError(
            f"{plural!r} is not a plural; use lower-case letters and digits, as in {plural_of(kind)}"
        )
    return Kind(gvk, plural, namespaced)


def camel_case(name: str) -> str:
    words = re.findall(r"[A-Za-z0-9]+", re.sub(r"^[^A-Za-z]+", "", name))
    return "".join(word[0].upper() + word[1:] for word in words)
