"""harness scripted-model"""

import signal
import threading
from contextlib import suppress

import click

from harness.cli.output import json_option, note, print_json, print_table


@click.command()
@click.argument("commands", nargs=-1)
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes any free one.")
@json_option
def command(commands: tuple[str, ...], port: int, as_json: bool) -> None:
    """Serve the scripted model, to try an agent at no cost.

    The model has the agent run each of the shell COMMANDS, one a turn, and then says that it is done. It speaks all
    four protocols, and takes any key and any model name. Ctrl-C stops it and prints its bill.
    """
    from harness.scripted.script import Script
    from harness.scripted.server import ScriptedModel

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ScriptedModel(Script(commands), port) as model, suppress(KeyboardInterrupt):
        note(f'The scripted model is listening. In a tier, set base_url = "{model.url}". Ctrl-C stops it.')
        threading.Event().wait()
    bill = {"calls": len(model.bill), **model.total().model_dump()}
    if as_json:
        print_json(bill)
    else:
        print_table(list(bill), [[f"{count:,}" for count in bill.values()]], right=bill)
