"""Renders the files in templates/. They use `<< >>` and `<% %>`, since Ansible and Helm need `{{ }}`."""

import jinja2

from watchkeeper import __version__
from watchkeeper.kube.yaml.writing import scalar
from watchkeeper.project.files import Files

_SUFFIX = ".j2"
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("watchkeeper.tools.scaffold"),
    variable_start_string="<<",
    variable_end_string=">>",
    block_start_string="<%",
    block_end_string="%>",
    comment_start_string="<#",
    comment_end_string="#>",
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
_ENVIRONMENT.filters["yaml"] = scalar
_ENVIRONMENT.globals["base_image"] = f"watchkeeper:{__version__}"


def render(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(template + _SUFFIX).render(values)


def render_folder(files: Files, source: str, target: str, **values: object) -> None:
    for template in _ENVIRONMENT.list_templates():
        if template.startswith(f"{source}/"):
            name = template.removesuffix(_SUFFIX)
            files.create(target + name.removeprefix(source), render(name, **values))
