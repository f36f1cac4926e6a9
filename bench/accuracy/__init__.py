"""The accuracy scoreboard: `python -m bench.accuracy --help`."""
