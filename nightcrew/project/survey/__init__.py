"""Works out how a repository is built and tested, for `init` and `repo.carry`."""
