"""One attempt, its phases in order."""
