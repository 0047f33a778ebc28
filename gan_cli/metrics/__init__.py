"""Sample quality metrics, and the diagnosis and ranking of runs from their logged values."""
