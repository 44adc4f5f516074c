"""The commands that take several maps."""

import json
from pathlib import Path
from typing import Annotated

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.progress import busy
from freeocc_ros.core.errors import UserError


def merge(
    paths: Annotated[list[Path], typer.Argument(metavar="MAP MAP...", help="Maps that overlap, in any order.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MAP", help="The map file to write.")],
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
) -> None:
    """Make one map of several, in the first one's frame."""
    from freeocc_ros.storage.indexing import save_indexed
    from freeocc_ros.storage.map_file import check_target, load_map
    from freeocc_ros.storage.merging import merged

    if len(paths) < 2:
        raise UserError("Name two maps or more.")
    check_target(output)
    settings = options.gather_config(config, parameters)
    state, waiting = load_map(paths[0]), {path: load_map(path) for path in paths[1:]}
    while waiting:
        refusals = []
        for path in list(waiting):  # one may overlap only another that is yet to be merged
            try:
                with busy(f"Merging {path.name}"):
                    state = merged(state, waiting[path], settings)
                del waiting[path]
                break
            except UserError as error:
                refusals.append(f"Cannot merge {path} with {paths[0]}: {error}")
        else:
            raise UserError(refusals[0])
    save_indexed(output, state, settings)
    print(f"Wrote {output}: {sum(len(part.gaussians) for part in state.fragments)} Gaussians from {len(paths)} maps.")


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The earlier map.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later map.")],
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """List what appeared, vanished or moved between two maps of one place."""
    from freeocc_ros.storage.comparing import changes_between
    from freeocc_ros.storage.map_file import load_map

    settings, before, now = options.gather_config(config, parameters), load_map(old), load_map(new)
    try:
        with busy("Comparing"):
            changes = changes_between(before, now, settings)
    except UserError as error:
        raise UserError(f"Cannot compare {old} with {new}: {error}") from error
    for one in changes:
        places = {"position": one.position, "size": one.size, "from": one.previous}
        rounded = {key: place and [round(value, 4) for value in place] for key, place in places.items()}
        print(json.dumps({"change": one.change, "name": one.name} | rounded) if as_json else one)
    if not (changes or as_json):
        print("Nothing changed where both maps have looked.")
