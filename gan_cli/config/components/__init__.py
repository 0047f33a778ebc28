"""The built-in components of each config group, with their options.

A builder is referenced by its import path, so that listing and validating components does not
import torch.
"""
