"""`afterword eval`: labelled conversations through the real pipeline, and how right the profiles are."""
