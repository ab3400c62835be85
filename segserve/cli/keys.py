"""Commands for API keys."""

from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from .connection import connect
from .options import AsJson, Home, Url, load_settings
from .output import moment, print_json, print_table, say

KeyName = Annotated[str, Argument(metavar="NAME", help="Who or what holds the key.")]

app = Typer()


@app.callback(invoke_without_command=True)
def list_keys(context: Context, as_json: AsJson = False, url: Url = None, home: Home = None) -> None:
    """List named API keys; show the owner's, create or revoke one."""
    if context.invoked_subcommand:
        return
    with connect(url, home) as client:
        keys = list(client.keys())
    if as_json:
        print_json(keys)
    elif not keys:
        say("No named keys. `segserve keys show` prints the owner's; `segserve keys create NAME` adds one.")
    else:
        rows = ([key.name, key.scope, moment(key.created_at)] for key in keys)
        print_table(["name", "scope", "created"], rows, text_columns=3)


@app.command()
def show(home: Home = None) -> None:
    """Print the owner's key."""
    from segserve.owner import owner_key

    print(owner_key(load_settings(home=home)))


@app.command()
def create(
    name: KeyName,
    scope: Annotated[
        Literal["predict", "train", "admin"], Option(help="Each scope includes those before it.")
    ] = "predict",
    as_json: AsJson = False,
    url: Url = None,
    home: Home = None,
) -> None:
    """Make a named key and print it. It cannot be shown again."""
    with connect(url, home) as client:
        key = client.create_key(name, scope)
    if as_json:
        print_json(key)
    else:
        print(key.key)


@app.command()
def revoke(name: KeyName, url: Url = None, home: Home = None) -> None:
    """End a named key at once."""
    with connect(url, home) as client:
        client.revoke_key(name)
