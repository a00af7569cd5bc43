"""What happens in the demo: one person's uplink goes bad, and later another's downlink."""

from qoemon.simulate import Camera, Person, Room, Trouble

_FIRST_GOOD_SECONDS, _BETWEEN_SECONDS, _LAST_GOOD_SECONDS = 10.0, 8.0, 18.0


def standup(camera: Camera, start: float, bad_seconds: float) -> Room:
    first = _FIRST_GOOD_SECONDS
    second = first + bad_seconds + _BETWEEN_SECONDS
    bad_wifi = Trouble(first, first + bad_seconds, loss_ratio=0.4, stall_seconds=(0.9, 1.6))
    too_slow = Trouble(second, second + bad_seconds, loss_ratio=0.3, bitrate=300_000)
    people = [
        Person("Ann", camera),
        Person("Ben", camera, uplink=[bad_wifi]),
        Person("Cy", camera, downlink=[too_slow]),
    ]
    seconds = too_slow.end + max(_LAST_GOOD_SECONDS, bad_seconds)
    return Room(people, seconds, "standup", start, encrypted=False)


def cues(room: Room) -> list[tuple[float, str]]:
    """What is done to the room, and when, in words."""
    _, ben, cy = room.people
    return [
        (ben.uplink[0].start, "Ben's Wi-Fi starts to stall, and to lose 40% of what he sends"),
        (ben.uplink[0].end, "Ben's Wi-Fi is well again"),
        (cy.downlink[0].start, "Cy's downlink falls to 300 kb/s, and loses 30%"),
        (cy.downlink[0].end, "Cy's downlink is well again"),
        (room.seconds, "Everyone leaves"),
    ]
