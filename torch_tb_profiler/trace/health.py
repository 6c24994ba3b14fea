"""What the loader repaired, skipped or could not link, and what that means for the figures."""

from enum import Enum


class Note(Enum):
    """A kind of anomaly: whether figures may be off, what is counted, and the consequence."""

    REPAIRED = (False, "Events with invalid JSON, repaired", "They count in full. Unreadable values are left out.")
    REPAIRED_METADATA = (False, "Invalid JSON around the events", "Device and rank details were read from it.")
    STRAY_TEXT = (False, "Stray text between events", "It was passed over. No event is affected.")
    MISTYPED = (True, "Fields whose value cannot be read", "They count as not recorded. The rest of each event counts.")
    SKIPPED = (True, "Events beyond repair, skipped", "Their time and calls are missing from every view.")
    HOLES = (
        True,
        "Stretches of zero bytes among the events",
        "Parts of the file never reached the disk. An unknown number of events is missing from every view.",
    )
    TRUNCATED = (
        True,
        "The file ends early",
        "Complete events were read. Kineto writes GPU events last, so GPU time may be far too low.",
    )
    BROKEN_GZIP = (True, "The gzip stream is damaged", "Events from the damage onwards are missing or unreliable.")
    NO_TIME = (True, "Events without a usable timestamp, dropped", "Their time and calls are missing from every view.")
    TIME_ZERO = (
        True,
        "Events at time 0, far before the rest, dropped",
        "The profiler lost their timestamps. Their time and calls are missing from every view.",
    )
    NO_DURATION = (
        True,
        "Events with a negative or missing duration",
        "They had not ended when recording stopped. They count as calls that take no time.",
    )
    UNPAIRED = (True, "Ends of ranges that never began, dropped", "Those ranges are missing from every view.")
    UNKNOWN_CATEGORY = (False, "Events of an unknown category", "They appear on the timeline only.")
    CLIPPED = (
        False,
        "Ranges that straddle their parent or a step",
        "Their total time is as recorded. Only the part inside reduces the parent's self time.",
    )
    UNLINKED = (
        False,
        "Device events whose launch is not in the trace",
        "They count in the Overview and Kernel views, but under no operator.",
    )
    OCCUPANCY = (
        False,
        "Kernels whose occupancy was recorded as a false 0",
        "It was recomputed from the launch and the device's limits.",
    )
    DROPPED_STEP = (
        False,
        "Incomplete steps, left out",
        "They never ended, or came last and launched little device work. Step averages omit them; tables do not.",
    )

    def __init__(self, affects_figures: bool, title: str, consequence: str) -> None:
        self.affects_figures = affects_figures
        self.title = title
        self.consequence = consequence


ABOUT_THE_FILE = (Note.REPAIRED_METADATA, Note.TRUNCATED, Note.BROKEN_GZIP)
"""These hold or do not, so their count says nothing."""
