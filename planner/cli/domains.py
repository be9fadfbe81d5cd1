"""`planner domains`"""

import click

from planner.cli import common
from planner.runtime.errors import InputError, listing, suggestion


@click.command(short_help="List the bundled models, or print one.")
@click.argument("name", required=False, shell_complete=common.models)
@common.json_option
def domains(name: str | None, as_json: bool) -> None:
    """List the bundled models, or print the one called NAME.

    \b
    Example:
      planner domains sysadmin > my_network.txt
    """
    from planner.formats import bundled

    models, about = bundled.bundled_models(), bundled.domains()
    if name is None and as_json:
        common.print_json([{"name": key, "description": line} for key, line in about.items()])
    elif name is None:
        common.print_rows("Bundled models", list(about.items()))
    elif name not in models:
        hint = suggestion(name, models) or f"; there are {listing(models)}"
        raise InputError(f"no bundled model is called '{name}'{hint}")
    elif as_json:
        common.print_json({"name": name, "description": about[name], "text": models[name].text})
    else:
        click.echo(models[name].text, nl=False)
