"""Resolution of "auto" config values from the `tuned` rule tables, the dataset and the machine."""
