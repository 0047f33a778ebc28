"""Datasets, their splits, loaders and cache, augmentation, and one DataModule per data source."""
