"""Writes a saved failure as a script that needs only torch and the user's own code."""
