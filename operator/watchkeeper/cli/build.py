"""`operator build`."""

from pathlib import Path

import click

from watchkeeper.cli._images import arguments_option, builder_option


@click.command()
@click.argument("image")
@builder_option
@arguments_option("--image-build-args", "--platform linux/arm64")
@click.option("--base", is_flag=True, help="Build Watchkeeper's base image as IMAGE, instead of a project.")
@click.option("--push", is_flag=True, help="Push IMAGE once it is built.")
@click.option("--output", metavar="DESTINATION", help="The builder's --output, such as type=tar,dest=a.tar.")
@click.option("--manifest", metavar="NAME", help="Add the image to this manifest list of Podman or Buildah.")
def command(
    image: str,
    image_builder: str | None,
    image_build_args: list[str],
    base: bool,
    push: bool,
    **passed_on: str | None,
) -> None:
    """Build the image of the operator in this folder.

    The base image is built first if it is missing.
    """
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping import images
    from watchkeeper.tools.shipping.builders import Builder

    images.check_image_name(image)
    arguments = [*image_build_args, *(f"--{name}={value}" for name, value in passed_on.items() if value)]
    arguments += ["--push"] if push else []
    if base:
        images.build_base(Builder.choose(image_builder), image, arguments)
    else:
        images.build_project(Project(Path.cwd()), image_builder, image, arguments, click.echo)
    click.echo(f"Built {image}")
