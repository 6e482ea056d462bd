"""The agent's one way out: it holds the key, reads the bill and enforces the cap."""
