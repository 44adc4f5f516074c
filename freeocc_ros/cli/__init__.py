"""The `freeocc` command."""
