"""One DataModule class per modality, and the builder of each built-in data source."""
