"""Commands for API keys."""

from typer import Typer

from .options import Home, load_settings

app = Typer(help="Manage API keys.", no_args_is_help=True)


@app.command()
def show(home: Home = None) -> None:
    """Print the owner's key."""
    from segserve import launcher

    print(launcher.owner_key(load_settings(home=home)))
