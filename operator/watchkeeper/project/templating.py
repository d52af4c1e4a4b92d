"""Renders scaffolds' templates. They use `<< >>` and `<% %>`, since Ansible and Helm need `{{ }}`."""

import jinja2

from watchkeeper.kube.yaml.writing import scalar
from watchkeeper.project.files import Files

_SUFFIX = ".j2"


class Templates:
    """The files in a package's templates/."""

    def __init__(self, package: str) -> None:
        self._environment = jinja2.Environment(
            loader=jinja2.PackageLoader(package),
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
        self._environment.filters["yaml"] = scalar

    def render(self, template: str, **values: object) -> str:
        return self._environment.get_template(template + _SUFFIX).render(values)

    def render_folder(self, files: Files, source: str, target: str, **values: object) -> None:
        for template in self._environment.list_templates():
            if template.startswith(f"{source}/"):
                name = template.removesuffix(_SUFFIX)
                files.create(target + name.removeprefix(source), self.render(name, **values))
