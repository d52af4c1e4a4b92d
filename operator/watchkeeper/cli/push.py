"""`operator push`."""

import click

from watchkeeper.cli._images import arguments_option, builder_option


@click.command()
@click.argument("image")
@builder_option
@arguments_option("--image-push-args", "--tls-verify=false")
def command(image: str, image_builder: str | None, image_push_args: list[str]) -> None:
    """Push an image to its registry."""
    from watchkeeper.tools.shipping.builders import Builder
    from watchkeeper.tools.shipping.images import check_image_name

    check_image_name(image)
    Builder.choose(image_builder).push(image, image_push_args)
    click.echo(f"Pushed {image}")
