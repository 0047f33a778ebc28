"""The config schema, overrides, composition and `auto` values. No module here imports torch.

A config has three forms:

1. `OverrideValues`: the parsed `key=value` arguments.
2. `RawConfig`: a nested dict, whose values may still be "auto".
3. `Config`: the validated pydantic model.
"""
