"""Options that several commands share."""

import math
from typing import Any

import click

sandbox_option = click.option(
    "--sandbox",
    "sandbox_kind",
    type=click.Choice(["docker", "bubblewrap", "host"]),
    help="Default: Docker, else bubblewrap. The host isolates nothing.",
)


class Finite(click.FloatRange):
    """FloatRange lets "nan" and "inf" through."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


POSITIVE = Finite(0, min_open=True)
