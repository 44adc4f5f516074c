"""What the commands use to feed and to watch a running suite."""
