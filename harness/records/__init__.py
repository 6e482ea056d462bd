"""The typed, versioned formats, and the errors."""
