"""Loading trained models, and sampling, translating and exporting with them."""
