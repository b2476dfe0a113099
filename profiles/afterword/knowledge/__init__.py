"""Facts, entities, relations and explicit memories: their checks and their fold. Nothing here does I/O."""
