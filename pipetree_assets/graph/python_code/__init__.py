"""What Python logic reads and does, found without running it."""
