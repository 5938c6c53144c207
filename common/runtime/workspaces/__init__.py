"""Worktrees that are ready for a job's commands, in the sandbox."""
