"""A model server that follows a script, so that nothing is spent."""
