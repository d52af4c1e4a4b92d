"""`operator build`."""

from pathlib import Path

import click

from watchkeeper.cli._images import arguments_option, builder_option


@click.command()
@click.argument("image")
@builder_option
@arguments_option("--image-build-args", "--platform linux/arm64")
@click.option("--base", is_flag=True, help="Build Watchkeeper's base image as IMAGE, instead of a project.")
def command(image: str, image_builder: str | None, image_build_args: list[str], base: bool) -> None:
    """Build the image of the operator in this folder.

    The base image is built first if it is missing.
    """
    from watchkeeper.project.project import Project
    from watchkeeper.tools.shipping import images
    from watchkeeper.tools.shipping.builders import Builder

    images.check_image_name(image)
    if base:
        images.build_base(Builder.choose(image_builder), image, image_build_args)
    else:
        dockerfile = Project(Path.cwd()).dockerfile()
        builder = Builder.choose(image_builder)
        images.ensure_base(builder, dockerfile, image_build_args, click.echo)
        builder.build(image, dockerfile, Path.cwd(), image_build_args)
    click.echo(f"Built {image}")
