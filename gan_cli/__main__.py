"""The entry point of `python -m gan_cli`, which lets torchrun start gan-train as a module."""

from gan_cli.cli.train import main

if __name__ == "__main__":
    raise SystemExit(main())
