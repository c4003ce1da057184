"""Growing terms: the search for them in the window, and the posterior's change."""
