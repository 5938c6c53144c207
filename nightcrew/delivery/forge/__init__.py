"""Results as pull requests on GitHub, or merge requests on GitLab. Start at `proposer.py`."""
