"""Plots of point sets and vectors. These modules import matplotlib, so import them lazily."""
