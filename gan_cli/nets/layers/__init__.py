"""Custom layers and autograd functions.

A layer here replaces one of torch's only if it saves at least 5% of a CPU training step on a
default recipe, or for another reason that its docstring gives. `python -m benchmarks.layers`
measures the savings.
"""
