"""Works out how a repository is built and tested, for `init` and for the default of `repo.carry`."""
