"""Prints the commands and flags of each script that is given as NAME=MODULE:FUNCTION, one fact a line."""

import pkgutil
import sys

import click

# A flag must go on accepting those of these values that it accepted.
VALUES = ("", "-1", "0", "1", "7", "20", "65535", "1.5", "30s", "1m30s", ":8080", "[::1]:8080", "a/b", "-")
WORDS = ("true", "false", "debug", "info", "warn", "error", "panic")


def accepts(parameter, value, context):
    """A value must pass both the parameter's type and its callback."""
    try:
        parameter.process_value(context, (value,) if parameter.multiple or parameter.nargs == -1 else value)
    except click.UsageError:
        return False
    return True


def facts(parameter, context):
    info = parameter.to_info_dict()
    yield "exists"
    yield f"defaults to {info['default']}"
    if not parameter.required:
        yield "may be left out"
    if parameter.multiple or parameter.nargs == -1:
        yield "may be repeated"
    for variable in [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or ():
        yield f"is read from {variable}"
    if info.get("is_flag") or info.get("flag_value") is not None:
        yield f"needs no value, and then means {info['flag_value']}"
    if not info.get("is_flag"):
        choices = info["type"].get("choices", ())
        for value in (*VALUES, *WORDS, *choices, *(str(choice).upper() for choice in choices)):
            if accepts(parameter, value, context):
                yield f"accepts {value!r}"


def describe(command, name, parent=None):
    context = click.Context(command, parent, name, **command.context_settings)
    path, parameters = context.command_path.split(), command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    required = []
    for parameter in parameters:
        is_argument = parameter in arguments
        names = [f"argument {arguments.index(parameter) + 1}"] if is_argument else parameter.opts
        required += [max(names, key=len)] if parameter.required else []
        for spelling in (*names, *parameter.secondary_opts):
            for fact in facts(parameter, context):
                print(*path, spelling, fact)
    print(*path, "requires", " and ".join(sorted(required)) or "nothing")
    if isinstance(command, click.Group):
        for each in command.list_commands(context):
            describe(command.get_command(context, each), each, context)


for script in sys.argv[1:]:
    program, _, target = script.partition("=")
    # The script's own function is called, and describes the command that it would have run.
    click.Command.main = lambda command, *_, program=program, **__: describe(command, program)
    pkgutil.resolve_name(target)()
