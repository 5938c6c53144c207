"""Git: the user's repository, nightcrew's own cache, and worktrees. Only this imports git."""
