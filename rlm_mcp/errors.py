"""Errors whose message is written for the reader: it names the cause and the way out."""


class RlmError(Exception):
    """Shown as its message alone, with no traceback of our own code."""


class BadInput(RlmError, ValueError):
    """An argument or a file that cannot be used as given."""


class NotFound(RlmError, FileNotFoundError):
    """No such file or folder."""


class Refused(RlmError, PermissionError):
    """A path or an action that the sandbox does not allow."""


class OverLimit(RlmError):
    """Past a stated limit. Nothing was done."""


class OverBudget(OverLimit):
    """Past a cap on dollars, calls, tokens or steps."""


class ModelError(RlmError):
    """A sub-model gave no usable answer."""


class ProtocolError(RlmError):
    """The other end of a link sent something that is not a frame, or not the one that was due."""


BY_NAME = {
    kind.__name__: kind for kind in (RlmError, BadInput, NotFound, Refused, OverLimit, OverBudget, ModelError)
}
