"""For tests that need every change in the first batch, however slow the machine is."""


def queue_all(project, **keys):
    """Write the mission, and leave all its changes in the merge queue of a stopped run."""
    project.mission(approval={"paths": ["*"]}, **keys)
    project.run(code=3)
    project.cli("approve", "--all")
