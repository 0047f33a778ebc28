"""The YAML configs, installed as `gan_cli.conf`."""
