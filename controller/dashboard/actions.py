"""What the page's forms may ask of the daemon."""

from typing import Any

import msgspec

from limen.controller import rpc
from limen.controller.client.blocking import Client
from limen.controller.client.methods import operator
from limen.controller.errors import RequestError, ResponseError, StateError

EXTRA = "extra:"

_ACTIONS: dict[str, type[rpc.RunRequest[Any]]] = {
    "pause": rpc.Pause,
    "resume": rpc.Resume,
    "stop": rpc.Stop,
    "tell": rpc.Tell,
    "resolve": rpc.Resolve,
}
_NUMBERS = {"y": "The response", "x": "The level", "exposure": "The exposure"}


def perform(client: Client, run: str, body: bytes) -> str:
    """Sends one form, given as a JSON object of strings. Returns what to tell the operator."""
    try:
        form = msgspec.json.decode(body, type=dict[str, str])
        action, head = form.pop("action", ""), form.pop("head", "")
        if action not in _ACTIONS:
            raise RequestError(f"The dashboard can {', '.join(_ACTIONS)}. Use the limen command for the rest.")
        who = {} if action == "tell" else {"by": f"{operator()}, on the dashboard"}
        request = msgspec.convert(who | _parameters(form) | {"run": run}, _ACTIONS[action], strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RequestError(f"The form was not understood: {error}. Reload the page.") from None
    if isinstance(request, rpc.Resume) and client.status(run).head != head:
        raise StateError("The run has changed since this page was drawn. Look at it again before you resume.")
    client.call(request)
    if isinstance(request, rpc.Tell):
        return f"Recorded step {request.step}: response {request.y:.10g}."
    return ""


def _parameters(form: dict[str, str]) -> dict[str, Any]:
    parameters: dict[str, Any] = {}
    for name, text in form.items():
        if not text.strip():
            continue
        if name.startswith(EXTRA):
            parameters.setdefault("extra", {})[name.removeprefix(EXTRA)] = text
        elif name != "extra":
            parameters[name] = _number(text, _NUMBERS[name]) if name in _NUMBERS else text
    return parameters


def _number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ResponseError(f"{what} must be a number such as 2.5, not '{text:.40}'. Nothing was recorded.") from None
