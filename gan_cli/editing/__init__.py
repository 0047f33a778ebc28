"""Editing photos with a trained generator: inversion, latent edits and edit transfer."""
