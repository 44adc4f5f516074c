"""Results as Markdown tables, printed a row at a time."""


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*values: object) -> None:
    print("| " + " | ".join(f"{v:.2f}" if isinstance(v, float) else str(v) for v in values) + " |", flush=True)
