"""What the orchestration costs, each figure beside a baseline from the same run."""
