"""Keywords, vectors and ranking. The SQL side of search is in `store`."""
