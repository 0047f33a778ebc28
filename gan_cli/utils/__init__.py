"""General-purpose helpers that import no other subpackage of gan_cli."""
