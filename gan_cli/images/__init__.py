"""Image decoding, encoding, filtering and layout, independent of any dataset."""
