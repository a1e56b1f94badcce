"""Every refusal limen makes. A message names the cause and the next step; a code never changes."""

from typing import ClassVar


class LimenError(Exception):
    """The root of all refusals."""

    code: ClassVar[str] = "internal"
    rpc_code: ClassVar[int] = -32603
    exit_status: ClassVar[int] = 1


class InputError(LimenError):
    """The caller asked for something wrong, and nothing changed."""

    code = "bad_input"
    rpc_code = -32602
    exit_status = 2


class NotJsonError(InputError):
    code = "not_json"
    rpc_code = -32700


class RequestError(InputError):
    code = "bad_request"
    rpc_code = -32600


class UnknownMethodError(InputError):
    code = "unknown_method"
    rpc_code = -32601


class SpecError(InputError):
    code = "bad_spec"
    rpc_code = 1


class ResponseError(InputError):
    code = "bad_response"
    rpc_code = 2


class StepError(InputError):
    code = "wrong_step"
    rpc_code = 3


class UnknownRunError(InputError):
    code = "unknown_run"
    rpc_code = 4


class RunExistsError(InputError):
    code = "run_exists"
    rpc_code = 5


class StateError(InputError):
    code = "wrong_state"
    rpc_code = 6


class FinishedError(StateError):
    code = "finished"
    rpc_code = 7


class PausedError(StateError):
    code = "paused"
    rpc_code = 16


class LimitError(InputError):
    code = "outside_limits"
    rpc_code = 8


class TableError(InputError):
    code = "bad_table"
    rpc_code = 9


class BusyError(LimenError):
    """An instrument, a journal, a folder or a socket has another owner."""

    code = "busy"
    rpc_code = 10


class DamagedJournalError(LimenError):
    code = "damaged_journal"
    rpc_code = 11

    @classmethod
    def at(cls, line: int, cause: object) -> "DamagedJournalError":
        return cls(f"line {line}: {cause}")


class StorageError(LimenError):
    code = "storage"
    rpc_code = 12


class NoDaemonError(LimenError):
    code = "no_daemon"
    rpc_code = 13


class DeviceError(LimenError):
    """An instrument failed. Raised while firing, it leaves the step in doubt."""

    code = "device"
    rpc_code = 14


class NotDeliveredError(DeviceError):
    """An instrument failed, and it is certain that this attempt gave no stimulus."""

    code = "not_delivered"
    rpc_code = 15


def error_for(code: str, root: type[LimenError] = LimenError) -> type[LimenError] | None:
    """The class with this code, so that a client raises what the daemon raised."""
    if root.code == code:
        return root
    return next(filter(None, (error_for(code, child) for child in root.__subclasses__())), None)
