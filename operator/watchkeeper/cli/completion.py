"""`operator completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands and flags.

    \b
    bash, in ~/.bashrc:  eval "$(operator completion bash)"
    zsh, in ~/.zshrc:    eval "$(operator completion zsh)"
    fish:                operator completion fish > ~/.config/fish/completions/operator.fish
    """
    program = context.obj or "operator"
    variable = f"_{program}_COMPLETE".replace("-", "_").upper()
    completion = get_completion_class(shell)
    assert completion is not None
    click.echo(completion(context.find_root().command, {}, program, variable).source())
