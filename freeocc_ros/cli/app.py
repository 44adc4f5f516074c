"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import logging
import sys

import typer

from freeocc_ros.cli import comparing, editing, evaluating, live, localising, mapping, reading, setup, view
from freeocc_ros.core.errors import UserError

app = typer.Typer(
    help="Map a building as occupied, free or unknown space with an RGB-D camera, and ask it where things are.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("map")(mapping.map_recording)
for command in (reading.query, reading.export, reading.info, view.view, live.up, live.play, live.ask):
    app.command()(command)
app.command()(localising.localise)
app.command()(comparing.merge)
app.command()(comparing.diff)
for edit in (editing.name, editing.erase, editing.drop):
    app.command(context_settings=editing.NEGATIVE_NUMBERS)(edit)
app.command("eval")(evaluating.evaluate)
app.command()(setup.doctor)
app.command()(setup.download)


class _CurrentStderr(logging.Handler):
    """A progress bar swaps `sys.stderr`, so that messages appear above it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main() -> None:
    gc.set_threshold(50_000)  # loading Numba makes many objects and no garbage
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale can't spell is no reason to fail
    log = logging.getLogger("freeocc_ros")
    log.setLevel(logging.INFO)
    log.addHandler(_CurrentStderr())
    log.propagate = False
    try:
        app(prog_name="freeocc")
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or the interpreter would walk them all again as it ends
