"""The commands that get a machine ready."""

import json
import logging
import os
from dataclasses import asdict
from typing import Annotated

import typer

from freeocc_ros.cli import options
from freeocc_ros.cli.progress import busy
from freeocc_ros.core.errors import UserError


def download(config: options.ConfigOption = None, parameters: options.ParameterOption = None) -> None:
    """Fetch the models now, for a robot that is offline later."""
    from freeocc_ros.semantics import model_files

    semantics = options.gather_config(config, parameters).semantics
    print(model_files.download(semantics.model))
    if semantics.namer:
        from freeocc_ros.semantics.namer import Namer

        Namer(semantics.namer, "cpu")  # transformers fetches just the files that it loads
        print(semantics.namer)


def doctor(
    no_camera: Annotated[bool, typer.Option("--no-camera", help="Don't listen for a camera and TF.")] = False,
    no_semantics: options.NoSemanticsOption = False,
    device: options.DeviceOption = None,
    config: options.ConfigOption = None,
    parameters: options.ParameterOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Check the install, the model, the GPU, the camera and TF."""
    from freeocc_ros.cli import checks

    flags = {"device": device, "semantics.enabled": False if no_semantics else None}
    settings = options.gather_config(config, parameters, flags)
    os.environ["HF_HUB_OFFLINE"] = "1"  # a missing model is a finding, not a download
    logging.getLogger("freeocc_ros").setLevel(logging.CRITICAL)  # the findings say it all
    failed = False
    for check in [checks.install, checks.model, checks.gpu, checks.ros] + [checks.camera] * (not no_camera):
        try:
            with busy(f"Checking: {check.__name__}"):
                findings = list(check(settings))
        except UserError as error:
            findings = [checks.Finding(check.__name__, "fail", " ".join(str(error).split()))]
        except Exception as error:  # one broken library must not hide the other findings
            findings = [checks.Finding(check.__name__, "fail", f"{checks.first_line(error)}. Mend the install first.")]
        for finding in findings:
            line = f"{finding.status:<6}{finding.check:<9}{finding.message}"
            print(json.dumps(asdict(finding)) if as_json else line, flush=True)
            failed |= finding.status == "fail"
    raise typer.Exit(int(failed))
