"""`planner completion`"""

import click


@click.command(short_help="Print the script that makes a shell complete commands.")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes the shell complete commands, options and models.

    \b
    Example:
      eval "$(planner completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(
        context.find_root().command, {}, "planner", "_PLANNER_COMPLETE", f"{shell}_source"
    )
