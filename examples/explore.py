"""Explore with Nav2 until a thing is found, and drive to it: python3 examples/explore.py red cup

With no words, it explores all that it can reach.
"""

import sys

from nav2_driver import driving

text, failed = " ".join(sys.argv[1:]), False
with driving() as driver:
    while True:
        answer = driver.client.ask(text) if text else None
        if answer and answer.status == answer.NOT_UNDERSTOOD:
            sys.exit(answer.message)
        if answer and any(match.has_goal and driver.reach(match.goal) for match in answer.matches):
            print("Arrived.")
            break
        reply = driver.client.next_look(skip=failed)
        if not reply.has_look:
            print(reply.message)
            sys.exit(0 if reply.success and not answer else answer.message if answer else 1)
        place = reply.look.pose.position
        print(f"Looking from ({place.x:.1f}, {place.y:.1f}), {reply.distance:.1f} m away.", flush=True)
        failed = not driver.look(reply.look)
