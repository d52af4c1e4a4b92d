"""How a check ends other than by passing."""


class Failure(Exception):
    """A check has failed."""


class NotYet(Failure):
    """A check fails now, but the operator may still be on its way."""


class Skipped(Exception):
    """A check does not apply."""
