"""Works on the cases that a search will come to next, on its idle cores."""
