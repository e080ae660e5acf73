"""Each operator's input space: what its kernel promises to accept."""
