"""`patray report` as a Ray job. With no arguments, this stage of ./patray.toml, or else of the demo."""

from patray.cli import job

if __name__ == "__main__":
    job("report")
