"""What each command does. `nightcrew.cli` declares their arguments."""
