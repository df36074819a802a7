"""The errors that are shown to users, as they are and without a traceback."""


class Refusal(Exception):
    """Input that cannot be used. The message names the cause, the place and what to do."""


class NotApplicable(Refusal):
    """Sound input to which a method or a score does not apply. The message says why, in a sentence."""
