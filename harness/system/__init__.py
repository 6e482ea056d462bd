"""What every layer needs from this machine: folders, files and git."""
