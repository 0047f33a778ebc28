"""HTML reports, suggested commands and progress display. Nothing here imports torch."""
