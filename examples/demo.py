"""Start the five nodes, replay the bundled bag, ask about the room, name a place, and draw the map."""

import subprocess
import sys
from pathlib import Path

from freeocc_ros.cli.answers import print_answer
from freeocc_ros.cli.live import require_ros
from freeocc_ros.core.errors import UserError
from freeocc_ros.nodes.launching.background import FREEOCC, stay_on_this_machine, suite_running
from freeocc_ros.nodes.launching.suite import NODES

ROOT = Path(__file__).resolve().parents[1]
OUT = ROOT / "out"
THINGS = ("red cup", "yellow cup", "sofa", "guitar", "teddy bear", "bicycle")  # the room has no bicycle
QUESTIONS = ("how many cups are on the table?", "the chair nearest the sofa", "the lamp behind the sofa")
ROBOT = "robot.height:=1.0"  # the camera sees no higher
DOCK = (-0.5, -0.5)
PATIENCE_S = 900.0


def say(step: str) -> None:
    print(f"\n== {step}", flush=True)


def main() -> None:
    require_ros()
    from freeocc_ros.nodes.client import Client
    from freeocc_ros.nodes.launching.running import ros_context
    from freeocc_ros.nodes.messages.replies import answer_from
    from freeocc_ros.nodes.tools.monitor import Monitor

    say("Fetching the model, if this is the first run")
    subprocess.run([*FREEOCC, "download"], check=True)

    say(f"Starting the five nodes. They log to {OUT / 'demo.log'}")
    stay_on_this_machine()
    OUT.mkdir(exist_ok=True)
    # With a long backlog, a slow machine takes longer but draws the same map.
    settings = (f"live.map_dir:={OUT}", "live.autosave_interval:=0", "live.backlog:=200", ROBOT)
    options = [f"--param={setting}" for setting in settings]
    with (
        (OUT / "demo.log").open("w") as log,
        suite_running(*options, log=log) as suite,
        ros_context(),
        Client() as client,
    ):
        monitor = Monitor(client)

        def settle() -> None:
            for _ in range(int(PATIENCE_S / 10)):
                if monitor.wait_until_idle(NODES, 10.0):
                    return
                if suite.poll() is not None:
                    break
            raise UserError(f"The nodes have stopped or are stuck. See {log.name}.")

        def ask(*texts: str) -> None:
            for text in texts:
                print_answer(answer_from(text, client.ask(text)), client.map_frame(), False, OUT / "pictures")

        settle()
        say("Replaying demo/room")
        subprocess.run([*FREEOCC, "play", ROOT / "demo/room"], check=True)
        say("Waiting for the encoder to tag the last views")
        settle()
        say("Asking /freeocc/query")
        ask(*THINGS)
        say("Counting and comparing. A word that it cannot honour is refused")
        ask(*QUESTIONS)
        say("Naming a place")
        print(client.name("dock", *DOCK).message)
        ask("go to the dock")
        print(f"The nearest obstacle is {client.points([(*DOCK, 1.0)]).distances[0]:.2f} m away, at a height of 1 m.")
        if not (saved := client.save_map("demo.freeocc")).success:
            raise UserError(saved.message)

    say(f"Drawing {OUT / 'demo.freeocc'}")
    options = [f"--param={ROBOT}", *(f"--query={text}" for text in THINGS)]
    subprocess.run([*FREEOCC, "view", OUT / "demo.freeocc", "-o", OUT / "demo.png", *options], check=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except subprocess.CalledProcessError as error:  # which has said why
        sys.exit(error.returncode)
