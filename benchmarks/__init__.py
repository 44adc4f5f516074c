"""Each module measures one claim, beside its peers: `python -m benchmarks.NAME DATA`."""
