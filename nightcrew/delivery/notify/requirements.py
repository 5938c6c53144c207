"""What a mission's notifications need from the environment."""

from common.domain.mission.mission import Mission


def require_channels(mission: Mission) -> None:
    """A notification that could never be sent is found out now, and not at its occasion."""
    for channel in mission.notify:
        from nightcrew.delivery.notify.channels import address

        address(channel)
